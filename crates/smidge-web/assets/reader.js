// Shows an earlier conversation while a request runs in the present one.

import { byId, find, parse } from "./dom.js";
import { get, send } from "./server.js";
import { fill } from "./transcript.js";

/** @import { Drawn } from "./server.js" */

const dialog = find("reader", HTMLDialogElement);
const list = byId("reader-items");

/**
 * @param {string} conversation
 * @param {string} title
 */
export async function read(conversation, title) {
  /** @type {Drawn[]} */
  const items = await get("conversation", { name: conversation });
  byId("reader-title").textContent = title;
  list.replaceChildren(...items.map((item) => fill(parse(item.html), item)));
  dialog.returnValue = "";
  dialog.onclose = () => {
    list.replaceChildren();
    if (dialog.returnValue === "open") send({ type: "open", conversation });
  };
  dialog.showModal();
}
