// The dialog that asks before something is done.

import { byId, find, make } from "./dom.js";

const dialog = find("confirm", HTMLDialogElement);
const rewrite = find("confirm-draft", HTMLTextAreaElement);
const restoreFiles = find("restore-files", HTMLInputElement);

/**
 * @param {{title: string, text: string, yes: string, editable?: string, files?: string[]}} question
 * @returns {Promise<{isAgreed: boolean, edited: string, restoresFiles: boolean}>}
 */
export async function confirm({ title, text, yes, editable, files = [] }) {
  byId("confirm-title").textContent = title;
  byId("confirm-text").textContent = text;
  byId("confirm-yes").textContent = yes;
  rewrite.value = editable ?? "";
  rewrite.hidden = rewrite.disabled = editable === undefined;
  restoreFiles.checked = false;
  byId("restore").hidden = files.length === 0;
  byId("restorable").replaceChildren(...files.map((path) => make("li", {}, path)));
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  return { isAgreed: dialog.returnValue === "yes", edited: rewrite.value, restoresFiles: restoreFiles.checked };
}

rewrite.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("confirm-yes").click();
});
