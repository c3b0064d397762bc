// Sending, steering, queueing and stopping, by button and by key.

import * as attachments from "./attachments.js";
import * as completion from "./completion.js";
import { byId, find, targetOf } from "./dom.js";
import { changes, draft, putBack, save } from "./draft.js";
import { send } from "./server.js";
import { showConversation } from "./shells.js";
import { followTheEnd, requests } from "./transcript.js";

/** @import { Status } from "./server.js" */

const sendButton = find("send", HTMLButtonElement);
/** A phone's keyboard has no Shift+Enter, so there Enter is for new lines. */
const hasTouchKeyboard = matchMedia("(pointer: coarse)");
let isWorking = false;
/** How far back the arrow keys have gone among the requests. */
let recalled = 0;

/** @param {Status} status */
export function update(status) {
  isWorking = status.is_working;
  drawControls();
}

function drawControls() {
  const isEmpty = !/\S/.test(draft.value) && attachments.paths().length === 0;
  sendButton.disabled = isEmpty || attachments.areUploading();
  sendButton.hidden = isWorking && isEmpty;
  sendButton.ariaLabel = isWorking ? "Steer" : "Send";
  sendButton.title = isWorking ? "Steer the running request (Enter)" : "Send (Enter)";
  byId("enqueue").hidden = !isWorking || sendButton.disabled;
  byId("stop").hidden = !isWorking;
  draft.placeholder = isWorking ? "Steer it, or queue the next request" : "Ask, or describe a change";
}

/** @param {boolean} queue */
async function submit(queue) {
  if (sendButton.disabled) return;
  const [text, files] = [draft.value, attachments.paths()];
  draft.value = "";
  completion.close();
  attachments.setPaths([]);
  showConversation();
  followTheEnd();
  try {
    await send({ type: "submit", text, files, queue });
    save();
  } catch (error) {
    putBack({ text, files });
    throw error;
  }
}

async function stop() {
  await send({ type: "stop" });
  draft.focus();
}

/**
 * Tells whether it did, which it does not over a draft that the user has written.
 * @param {number} step
 */
function recall(step) {
  const newestFirst = ["", ...requests().toReversed()];
  if (!draft.value) recalled = 0;
  const wanted = newestFirst[recalled + step];
  if (wanted === undefined || draft.value !== newestFirst[recalled]) return false;
  recalled += step;
  draft.value = wanted;
  save();
  return true;
}

/**
 * Tells whether the key had a meaning here.
 * @param {KeyboardEvent} event
 */
function takesKey({ key, shiftKey, altKey, ctrlKey, metaKey }) {
  if (key === "ArrowUp") return !draft.value.slice(0, draft.selectionStart).includes("\n") && recall(1);
  if (key === "ArrowDown") return !draft.value.slice(draft.selectionEnd).includes("\n") && recall(-1);
  if (key !== "Enter" || shiftKey || (hasTouchKeyboard.matches && !ctrlKey && !metaKey)) return false;
  submit(altKey);
  return true;
}

draft.addEventListener("keydown", (event) => {
  if (!event.isComposing && (completion.takesKey(event) || takesKey(event))) event.preventDefault();
});
byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  submit(false);
});
byId("enqueue").addEventListener("click", () => submit(true));
byId("stop").addEventListener("click", stop);
addEventListener("keydown", (event) => {
  const isTaken = event.defaultPrevented || event.isComposing || targetOf(event, "dialog");
  if (event.key === "Escape" && isWorking && !isTaken) stop();
});
for (const source of [changes, attachments.changes]) source.addEventListener("change", drawControls);
