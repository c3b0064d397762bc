// Everything that goes to the server or comes from it. Addresses are relative, for proxies.

import { byId, find, pause, storageKey } from "./dom.js";

/**
 * @typedef {{id: number, html: string, source: string | null}} Drawn
 * @typedef {{name: string, command: string, is_running: boolean, state: string,
 *   clearings: number, printed: number}} Shell
 * @typedef {{id: number, text: string, files: string[], steers: boolean}} Waiting
 * @typedef {object} Status
 * @property {string} conversation
 * @property {string} folder
 * @property {string} model
 * @property {string | null} host
 * @property {string} mode
 * @property {string | null} permissions
 * @property {string | null} test
 * @property {boolean} plans_first
 * @property {boolean} is_working
 * @property {{text: string, share: number | null} | null} doing
 * @property {{context_used: number, window: number}} figures
 * @property {Waiting[]} queue
 * @property {number} returned
 * @property {Shell[]} shells
 * @property {number} calls_for_attention
 * @property {number} forgotten
 * @typedef {{type: "latest", items: Drawn[], has_earlier: boolean}
 *   | {type: "changed", items: Drawn[]}
 *   | {type: "earlier", before: number, items: Drawn[], has_earlier: boolean}
 *   | {type: "question", html: string}
 *   | {type: "status", status: Status, figures: string}
 *   | {type: "heartbeat"}} News
 * @typedef {{uploads: string, max_upload_bytes: number}} Limits
 */

const TOKEN = storageKey("token");
const RETRY_MS = 1000;
/** The server speaks at least every 15 s. */
const SILENCE_MS = 40_000;

const login = find("login", HTMLDialogElement);
/** @type {WebSocket | undefined} */
let socket;
/** @type {Promise<unknown>} */
let lastCommand = Promise.resolve();

/** Its message is for the user: what went wrong, and what to do about it. */
export class Problem extends Error {}

/** It holds only until the page is connected again. */
export class Disconnected extends Problem {}

class Unauthorized extends Disconnected {}

/**
 * @param {string} path
 * @param {Record<string, string | number>} query
 * @param {RequestInit & {headers?: Record<string, string>}} options
 */
export async function request(path, query = {}, options = {}) {
  const search = new URLSearchParams(Object.entries(query).map(([name, value]) => [name, `${value}`]));
  const headers = { ...options.headers, authorization: `Bearer ${localStorage.getItem(TOKEN)}` };
  const response = await fetch(`api/${path}?${search}`, { ...options, headers }).catch(() => {
    throw new Disconnected("smidge cannot be reached. Try again when the connection is back.");
  });
  if (response.ok) return response;
  if (response.status === 413) throw new Problem("That is too large to send. Put it in a file in the workspace.");
  const isOurs = response.headers.get("content-type")?.startsWith("text/plain");
  const text = isOurs ? await response.text() : `The proxy answered with status ${response.status}. See its log.`;
  throw new (response.status === 401 ? Unauthorized : isOurs ? Problem : Disconnected)(text);
}

/**
 * @param {string} path
 * @param {Record<string, string | number>} [query]
 */
export const get = async (path, query) => (await request(path, query)).json();

/**
 * @param {string} path
 * @param {object} data
 */
export const post = (path, data) =>
  request(path, {}, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(data) });

/**
 * Commands arrive in the order of the calls.
 * @param {{type: string} & Record<string, unknown>} command
 */
export function send(command) {
  const sent = lastCommand.then(() => post("command", command));
  lastCommand = sent.catch(() => {});
  return sent;
}

/** @param {number} before */
export function askForEarlier(before) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ before }));
}

/** @param {string} linkOrToken */
function keepToken(linkOrToken) {
  localStorage.setItem(TOKEN, linkOrToken.trim().match(/[\w-]*$/)?.[0] ?? "");
}

function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  keepToken(location.hash);
  history.replaceState(null, "", location.pathname);
}

function askForToken() {
  const advice = "Open the link that “smidge web” printed, or paste it or its token here.";
  const isWrong = localStorage.getItem(TOKEN) !== null;
  byId("login-text").textContent = isWrong ? `The last token is not valid. ${advice}` : advice;
  if (!login.open) login.showModal();
}

/**
 * Ends when the connection does.
 * @param {(news: News) => void} onNews
 */
function listen(onNews) {
  const url = new URL("api/feed", location.href).href.replace(/^http/, "ws");
  const opened = new WebSocket(url, ["smidge", `token.${localStorage.getItem(TOKEN)}`]);
  socket = opened;
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(watchdog);
      opened.close();
      resolve(undefined);
    };
    let watchdog = setTimeout(end, SILENCE_MS);
    opened.onclose = end;
    opened.onmessage = ({ data }) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(end, SILENCE_MS);
      byId("offline").hidden = true;
      for (const news of JSON.parse(data)) onNews(news);
    };
  });
}

/**
 * Stays connected for good. Each connection begins with the conversation as it stands.
 * @param {(limits: Limits) => void} onConnect
 * @param {(news: News) => void} onNews
 */
export async function connect(onConnect, onNews) {
  const field = find("token", HTMLInputElement);
  takeTokenFromLink();
  addEventListener("hashchange", takeTokenFromLink);
  login.addEventListener("submit", () => {
    keepToken(field.value);
    field.value = "";
  });
  for (;;) {
    try {
      // A refused WebSocket does not say why, so an ordinary request goes first.
      onConnect(await get("limits"));
      login.close();
      await listen(onNews);
      byId("offline").hidden = false;
    } catch (error) {
      byId("offline").hidden = error instanceof Unauthorized;
      if (error instanceof Unauthorized) askForToken();
    }
    await pause(RETRY_MS);
  }
}
