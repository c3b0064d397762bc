// Going back to a message: edit, regenerate and delete.

import { confirm } from "./confirm.js";
import { byId, targetOf } from "./dom.js";
import { putBack } from "./draft.js";
import { Problem, get, send } from "./server.js";
import { followTheEnd, idOf, isInLastRequest, sourceOf } from "./transcript.js";

/** @type {Record<string, {title: string, text: string, yes: string}>} */
const WORDING = {
  edit: { title: "Edit your message", text: "It replaces this message and all that came after it.", yes: "Send" },
  regenerate: { title: "Ask again?", text: "All that came after your message is replaced.", yes: "Regenerate" },
  delete: { title: "Delete your message?", text: "It is removed with all that came after it.", yes: "Delete" },
};
const CHANGED_MORE = "The request changed more files meanwhile, and is now stopped.";

/**
 * @param {string} type
 * @param {HTMLElement} element
 */
async function goBack(type, element) {
  const item = idOf(element);
  /** @type {() => Promise<string[]>} */
  const restorable = () => get("restorable", { item });
  const original = type === "edit" ? sourceOf(element) : undefined;
  let files = await restorable();
  let answer = { isAgreed: true, edited: original ?? "", restoresFiles: false };
  let isSent = false;
  try {
    if (type !== "regenerate" || !isInLastRequest(element) || files.length > 0) {
      answer = await confirm({ ...WORDING[type], editable: original, files });
    }
    while (answer.isAgreed && (await restorable()).some((path) => !files.includes(path))) {
      await send({ type: "stop" });
      files = await restorable();
      const text = `${CHANGED_MORE} ${WORDING[type].text}`;
      answer = await confirm({ ...WORDING[type], text, editable: type === "edit" ? answer.edited : undefined, files });
    }
    if (!answer.isAgreed) return;
    if (!element.isConnected) throw new Problem("The conversation has changed meanwhile, so nothing was done.");
    // With nothing to offer, what a running request changes at the last moment goes with it.
    await send({ type, item, text: answer.edited, restore_files: files.length === 0 || answer.restoresFiles });
    isSent = true;
  } finally {
    if (!isSent && answer.edited !== original) putBack({ text: answer.edited });
  }
  followTheEnd();
  byId("draft").focus();
}

byId("items").addEventListener("click", (event) => {
  const [action, item] = [targetOf(event, "[data-action]")?.dataset.action, targetOf(event, ".item")];
  if (item && action && action in WORDING) goBack(action, item);
});
