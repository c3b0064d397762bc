// Hands the server's news to the parts of the page.

import "./actions.js";
import "./copy.js";
import "./theme.js";
import * as attachments from "./attachments.js";
import * as attention from "./attention.js";
import * as choices from "./choices.js";
import * as composer from "./composer.js";
import { byId } from "./dom.js";
import * as draft from "./draft.js";
import { showQuestion } from "./question.js";
import * as queue from "./queue.js";
import { Disconnected, Problem, connect } from "./server.js";
import * as shells from "./shells.js";
import * as sidebar from "./sidebar.js";
import { showStatus } from "./status.js";
import * as transcript from "./transcript.js";

// Whatever fails on the way to the server ends up here, and stays until the user's next move.
const problem = byId("problem");
let isAboutConnection = false;
addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof Problem) event.preventDefault();
  problem.textContent = event.reason.message;
  problem.hidden = false;
  isAboutConnection = event.reason instanceof Disconnected;
});
for (const move of ["click", "keydown"]) addEventListener(move, () => (problem.hidden = true), { capture: true });

connect(
  (limits) => {
    if (isAboutConnection) problem.hidden = true;
    attachments.setLimits(limits);
    for (const part of [draft, shells]) part.startOver();
  },
  (news) => {
    switch (news.type) {
      case "latest":
        transcript.showLatest(news.items, news.has_earlier);
        sidebar.refresh();
        break;
      case "changed":
        transcript.showChanged(news.items);
        break;
      case "earlier":
        transcript.showEarlier(news.before, news.items, news.has_earlier);
        break;
      case "question":
        showQuestion(news.html);
        break;
      case "status":
        showStatus(news.status, news.figures);
        for (const part of [attention, choices, composer, draft, queue, shells, sidebar]) part.update(news.status);
    }
  },
);
