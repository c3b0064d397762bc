// The choices beside the draft. They show what is in force, which only the server can change.

import { confirm } from "./confirm.js";
import { byId, find } from "./dom.js";
import { send } from "./server.js";
import { followTheEnd } from "./transcript.js";

/** @import { Status } from "./server.js" */

const NO_SANDBOX = {
  title: "Turn the sandbox off?",
  text: "Commands will run without asking, with the network, and can change or delete any file that you can. Undo covers only this folder.",
  yes: "Turn it off",
};
/** @type {Record<string, number>} */
const STEPS = { ArrowUp: -1, ArrowLeft: -1, ArrowDown: 1, ArrowRight: 1, Home: -9, PageUp: -9, End: 9, PageDown: 9 };

const mode = find("mode", HTMLSelectElement);
const permissions = find("permissions", HTMLSelectElement);

/** @param {Status} status */
export function update(status) {
  show(mode, status.mode);
  show(permissions, status.permissions ?? "ask");
  byId("plan").ariaPressed = `${status.plans_first}`;
}

/**
 * Setting the value disturbs a list that is open, so it is done only for a change.
 * @param {HTMLSelectElement} select
 * @param {string} value
 */
function show(select, value) {
  if (select.dataset.inForce === value) return;
  select.dataset.inForce = value;
  revert(select);
}

/** @param {HTMLSelectElement} select */
function revert(select) {
  select.value = select.dataset.inForce ?? "";
  select.classList.remove("pending");
}

/** @param {string} text */
function run(text) {
  followTheEnd();
  send({ type: "submit", text });
}

/** @param {HTMLSelectElement} select */
async function choose(select) {
  const { id, value } = select;
  revert(select);
  if (value !== "full" || (await confirm(NO_SANDBOX)).isAgreed) run(`/${id} ${value}`);
}

/**
 * A browser would choose each option that a key passes over. Here they wait for Enter.
 * Tells whether the key had a meaning.
 * @param {HTMLSelectElement} select
 * @param {KeyboardEvent} event
 */
function takesKey(select, { key, altKey, ctrlKey, metaKey }) {
  const isPending = select.classList.contains("pending");
  if (altKey || ctrlKey || metaKey) return false;
  if (isPending && key === "Enter") choose(select);
  else if (isPending && key === "Escape") revert(select);
  else if (key in STEPS) {
    select.selectedIndex = Math.max(0, Math.min(select.selectedIndex + STEPS[key], select.length - 1));
    select.classList.toggle("pending", select.value !== select.dataset.inForce);
  } else return /^\S$/.test(key);
  return true;
}

byId("plan").addEventListener("click", () => run("/plan"));
byId("model").addEventListener("click", () => run("/model"));
for (const select of [mode, permissions]) {
  select.addEventListener("change", () => choose(select));
  select.addEventListener("keydown", (event) => takesKey(select, event) && event.preventDefault());
  for (const leaving of ["blur", "pointerdown"]) select.addEventListener(leaving, () => revert(select));
}
