// What stands around the composer: the folder, the model, progress and figures.

import { byId, find, setText } from "./dom.js";

/** @import { Status } from "./server.js" */

const progress = find("progress", HTMLProgressElement);

/** @param {Status} status */
export const folderName = ({ folder }) => folder.split("/").at(-1) || folder;

/**
 * @param {Status} status
 * @param {string} figures
 */
export function showStatus(status, figures) {
  const { doing, host, model, test } = status;
  setText(byId("folder"), folderName(status));
  byId("folder").title = status.folder;
  byId("test").hidden = !test;
  setText(byId("test"), `test: ${test}`);
  setText(byId("model"), host ? `${model} at ${host}` : model);
  setText(byId("figures"), status.is_working ? figures : context(status.figures));

  byId("doing").hidden = byId("question").hasChildNodes() || !(doing || status.is_working);
  setText(byId("doing-text"), doing?.text ?? "Working");
  progress.hidden = typeof doing?.share !== "number";
  progress.value = doing?.share ?? 0;
}

/**
 * A finished request has its other figures beside it.
 * @param {Status["figures"]} figures
 */
const context = ({ context_used, window }) =>
  context_used ? `context: ${context_used.toLocaleString()} of ${window.toLocaleString()} tokens` : "";
