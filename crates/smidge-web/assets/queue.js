// The messages that wait: those that will steer the running request, and those that follow it.

import { byId, iconButton, make } from "./dom.js";
import { send } from "./server.js";

/** @import { Status, Waiting } from "./server.js" */

const MOST_LETTERS = 200;
let drawn = "";

/** @param {Status} status */
export function update({ queue }) {
  // Drawing the same again would take a button from under the pointer.
  const content = queue.map(({ id, steers }) => `${id} ${steers}`).join();
  if (content !== drawn) byId("queue").replaceChildren(...queue.map(row));
  drawn = content;
}

/** @param {Waiting} waiting */
function row({ id, text, files, steers }) {
  const words = [text.slice(0, MOST_LETTERS), ...files].filter(Boolean).join(" + ");
  const title = steers ? "The running request reads it before its next step" : "It is sent when this request ends";
  return make(
    "li",
    { className: steers ? "steer" : "", title },
    make("b", { className: "chip" }, steers ? "Steering" : "Queued"),
    make("bdi", {}, words),
    iconButton("close", `Remove “${words}”`, () => send({ type: "unqueue", id })),
  );
}
