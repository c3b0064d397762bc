// A tab for each shell. Only the one in sight is read, and no faster than it can be drawn.

import { Tail, byId, make, pause, setText, targetOf } from "./dom.js";
import { get, send } from "./server.js";

/**
 * @import { Shell, Status } from "./server.js"
 * @typedef {{skipped: number, lines: string, unfinished: string, next: number}} Printed
 */

const PAUSE_MS = 150;
/** The browser lays out a full block only once it is scrolled to. page.css knows its height. */
const LINES_PER_BLOCK = 50;
const MOST_KEPT_LETTERS = 500_000;

const tabs = byId("tabs");
const chatTab = byId("chat-tab");
const lines = byId("shell-lines");
const tail = new Tail(byId("shell-screen"), byId("shell-output"));
/** @type {Shell[]} */
let shells = [];
/** @type {string | undefined} */
let chosen;
/** What is on the screen. `seen` is the shell's state when it was last read. */
let screen = { of: "", next: 0, seen: "", letters: 0, openLines: 0 };
let isReading = false;

/** @param {Status} status */
export function update(status) {
  shells = status.shells;
  draw();
}

/** A new connection may be to a new server, whose shells count from nothing. */
export function startOver() {
  screen.of = "";
}

function draw() {
  const shell = shells.find(({ name }) => name === chosen);
  chosen = shell?.name;
  tabs.hidden = shells.length === 0;
  while (tabs.children.length > shells.length + 1) tabs.lastElementChild?.remove();
  while (tabs.children.length < shells.length + 1) tabs.append(make("button", { role: "tab" }));
  for (const [at, tab] of tabs.querySelectorAll("button").entries()) {
    if (tab !== chatTab) drawTab(tab, shells[at - 1]);
    const isChosen = tab.dataset.name === chosen;
    tab.ariaSelected = `${isChosen}`;
    tab.tabIndex = isChosen ? 0 : -1;
  }
  byId("chat").inert = shell !== undefined;
  byId("shell").inert = shell === undefined;
  if (!shell) return;
  setText(byId("shell-command"), shell.command);
  setText(byId("shell-state"), shell.state);
  byId("shell-kill").hidden = !shell.is_running;
  byId("shell-close").hidden = shell.is_running;
  if (!isReading) read(shell);
}

/**
 * @param {HTMLElement} tab
 * @param {Shell} shell
 */
function drawTab(tab, { name, state, is_running }) {
  setText(tab, name);
  tab.dataset.name = name;
  tab.title = state;
  tab.classList.toggle("running", is_running);
  tab.setAttribute("aria-controls", "shell");
}

/** @param {Shell} shell */
async function read({ name, clearings, printed, state }) {
  const of = `${clearings} ${name}`;
  if (screen.of !== of) {
    screen = { of, next: 0, seen: "", letters: 0, openLines: 0 };
    lines.replaceChildren();
    byId("shell-unfinished").replaceChildren();
    tail.follow();
  }
  const seen = `${printed} ${state}`;
  // The last word of an unfinished line is held back until the output pauses, so one more look follows.
  const isLastLook = screen.seen === seen;
  if (screen.seen === `${seen} twice`) return;
  isReading = true;
  try {
    /** @type {Printed | null} */
    const output = await get("shell", { name, since: screen.next });
    if (output) print(output);
    screen.seen = isLastLook ? `${seen} twice` : seen;
    await pause(PAUSE_MS);
  } finally {
    isReading = false;
  }
  draw();
}

/** @param {Printed} printed */
function print({ skipped, lines: text, unfinished, next }) {
  if (skipped > 0) {
    lines.replaceChildren(make("pre", { className: "gap" }, "Earlier output is left out."));
    screen.letters = screen.openLines = 0;
  }
  const whole = text.match(/[^\n]*\n/g) ?? [];
  for (let at = 0; at < whole.length; ) {
    if (screen.openLines === 0) lines.append(make("pre", {}));
    const part = whole.slice(at, at + LINES_PER_BLOCK - screen.openLines);
    at += part.length;
    screen.openLines = (screen.openLines + part.length) % LINES_PER_BLOCK;
    lines.lastElementChild?.append(part.join(""));
    lines.lastElementChild?.classList.toggle("full", screen.openLines === 0);
  }
  screen.letters += text.length;
  while (screen.letters > MOST_KEPT_LETTERS && lines.children.length > 1) {
    screen.letters -= lines.children[0].textContent.length;
    lines.children[0].remove();
  }
  screen.next = next;
  setText(byId("shell-unfinished"), unfinished);
  if (tail.isFollowing) tail.follow();
}

/** @param {Element | null | undefined} tab */
function choose(tab) {
  if (!(tab instanceof HTMLElement)) return;
  chosen = tab.dataset.name;
  tab.focus();
  draw();
}

tabs.addEventListener("click", (event) => choose(targetOf(event, "[role=tab]")));
tabs.addEventListener("keydown", (event) => {
  const tab = targetOf(event, "[role=tab]");
  if (event.key === "ArrowRight") choose(tab?.nextElementSibling ?? chatTab);
  if (event.key === "ArrowLeft") choose(tab?.previousElementSibling ?? tabs.lastElementChild);
});
byId("shell-clear").addEventListener("click", () => send({ type: "clear_shell", name: chosen }));
byId("shell-kill").addEventListener("click", () => send({ type: "kill_shell", name: chosen }));
byId("shell-close").addEventListener("click", (event) => {
  // It takes the place of Kill, so the second click of a double one may land on it.
  if (event.detail > 1) return;
  send({ type: "close_shell", name: chosen });
  byId("draft").focus();
});

export function showConversation() {
  chosen = undefined;
  draw();
}
