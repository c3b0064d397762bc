// The draft. The browser keeps it until the server has it, all tabs share it, and whatever was
// written but not carried out comes back into it.

import * as attachments from "./attachments.js";
import { find, storageKey } from "./dom.js";
import { post } from "./server.js";
import { keep, kept } from "./storage.js";

/** @import { Status } from "./server.js" */

const DRAFT = storageKey("draft");
export const draft = find("draft", HTMLTextAreaElement);
/** It fires `change` when the text does. */
export const changes = new EventTarget();
let loading = load();
let returned = NaN;

export function save() {
  keep(DRAFT, draft.value);
  changes.dispatchEvent(new Event("change"));
}

async function load() {
  draft.value = await kept(DRAFT);
  changes.dispatchEvent(new Event("change"));
}

/**
 * Puts messages before what is written, and leaves the cursor where it is in that.
 * Commands go last, since one in front would take the rest for its own.
 * @param {{text: string, files?: string[]}[]} messages
 */
export function putBack(...messages) {
  const files = messages.flatMap((message) => message.files ?? []);
  if (files.length > 0) attachments.setPaths([...new Set([...files, ...attachments.paths()])]);
  const texts = messages.flatMap((message) => message.text || []);
  if (texts.length === 0) return;
  const isCommand = (/** @type {string} */ text) => /^[!/]/.test(text);
  const [before, after] = [texts.filter((text) => !isCommand(text)), texts.filter(isCommand)];
  const cursor = draft.selectionEnd + before.join("\n").length + Number(before.length > 0);
  draft.value = [...before, draft.value || [], ...after].flat().join("\n");
  draft.selectionStart = draft.selectionEnd = cursor;
  save();
}

/** Each is given once, so a page that nobody looks at leaves them to another device. */
async function fetchUnsent() {
  if (document.hidden) return;
  await loading;
  putBack(...(await (await post("unsent", {})).json()));
}

/** @param {Status} status */
export function update(status) {
  if (status.returned !== returned) fetchUnsent();
  returned = status.returned;
}

/** A new connection may be to a new server, which has what the last one left. */
export function startOver() {
  returned = NaN;
}

draft.addEventListener("input", save);
addEventListener("storage", ({ key }) => key === DRAFT && (loading = load()));
document.addEventListener("visibilitychange", () => returned >= 0 && fetchUnsent());
