// The buttons that copy a message or a block of code.

import { pause, targetOf } from "./dom.js";
import { Problem } from "./server.js";
import { sourceOf } from "./transcript.js";

/** @param {HTMLElement} button */
function textFor(button) {
  const code = button.closest(".code");
  const exact = code?.getAttribute("data-exact");
  if (exact) return decodeURIComponent(exact);
  return code?.querySelector("pre")?.textContent ?? sourceOf(button.closest(".item") ?? button);
}

document.addEventListener("click", async (event) => {
  const button = targetOf(event, "[data-action=copy]");
  if (!button) return;
  if (!isSecureContext) throw new Problem("The browser lets a page copy only over HTTPS. Select the text instead.");
  await navigator.clipboard.writeText(textFor(button));
  const icon = button.querySelector("use");
  icon?.setAttribute("href", "#check-icon");
  await pause(1200);
  icon?.setAttribute("href", "#copy-icon");
});
