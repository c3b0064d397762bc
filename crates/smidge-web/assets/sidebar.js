// This folder's stored conversations.

import { confirm } from "./confirm.js";
import { byId, iconButton, make } from "./dom.js";
import { read } from "./reader.js";
import { get, send } from "./server.js";

/**
 * @import { Status } from "./server.js"
 * @typedef {{id: string, time: string, first_request: string | null, requests: number}} Summary
 */

const DATES = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const list = byId("conversations");
let current = "";
let isWorking = false;
let seen = "";
let drawn = "";
let latestAsking = 0;

/** @param {Status} status */
export function update({ conversation, is_working, calls_for_attention, forgotten }) {
  const state = `${conversation} ${is_working} ${calls_for_attention} ${forgotten}`;
  [current, isWorking] = [conversation, is_working];
  // A conversation is stored a moment after its first request has begun.
  const isMissing = is_working && conversation && !list.querySelector("[aria-current]");
  if (state !== seen || isMissing) refresh();
  seen = state;
}

export async function refresh() {
  const asking = ++latestAsking;
  /** @type {Summary[]} */
  const summaries = await get("conversations");
  const content = JSON.stringify([current, summaries]);
  if (asking !== latestAsking || content === drawn) return;
  drawn = content;
  list.replaceChildren(...summaries.map(row));
}

/** @param {Summary} summary */
function row({ id, time, first_request, requests }) {
  const title = first_request || "(no request)";
  const open = make(
    "button",
    {
      className: "open",
      title,
      ariaCurrent: id === current ? "true" : null,
      onclick: () => (isWorking && id !== current ? read(id, title) : leaveFor({ type: "open", conversation: id })),
    },
    make("span", { dir: "auto" }, title),
    make("small", {}, `${DATES.format(new Date(time))} · ${requests} ${requests === 1 ? "request" : "requests"}`),
  );
  const forget = async () => {
    const question = { title: "Delete this conversation for good?", text: title, yes: "Delete" };
    if ((await confirm(question)).isAgreed) await send({ type: "forget", conversation: id });
  };
  return make("li", {}, open, iconButton("delete", `Delete “${title}”`, forget));
}

/** @param {{type: string, conversation?: string}} command */
function leaveFor(command) {
  showDrawer(false);
  byId("draft").focus();
  if (command.conversation !== current) send(command);
}

/**
 * On a narrow screen the sidebar lies over the rest.
 * @param {boolean} isShown
 */
function showDrawer(isShown) {
  document.body.classList.toggle("shows-sidebar", isShown);
  byId("menu").ariaExpanded = `${isShown}`;
  byId("main").inert = isShown;
  byId(isShown ? "new" : "menu").focus();
}

byId("new").addEventListener("click", () => leaveFor({ type: "new" }));
byId("menu").addEventListener("click", () => showDrawer(true));
byId("scrim").addEventListener("click", () => showDrawer(false));
byId("sidebar").addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || !byId("main").inert) return;
  event.preventDefault();
  showDrawer(false);
});
matchMedia("(width < 50rem)").addEventListener("change", () => byId("main").inert && showDrawer(false));
// Another smidge in this folder may have added one.
addEventListener("focus", () => seen && byId("offline").hidden && refresh());
