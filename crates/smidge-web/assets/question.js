// The question that waits for an answer.

import { byId, parse, targetOf } from "./dom.js";
import { putBack } from "./draft.js";
import { send } from "./server.js";
import { idOf } from "./transcript.js";

const question = byId("question");
let shownHtml = "";
/** The reason that has gone to the server. Any other returns to the draft when the question goes. */
let sentReason = "";

const reason = () => question.querySelector("input")?.value ?? "";

/** @param {string} html */
export function showQuestion(html) {
  // The same question comes again with a new connection, perhaps while a reason is being typed.
  if (html === shownHtml) return;
  if (reason() !== sentReason) putBack({ text: reason() });
  [shownHtml, sentReason] = [html, ""];
  if (question.contains(document.activeElement)) byId("draft").focus();
  question.replaceChildren(...(html ? [parse(html)] : []));
}

/** @param {object} answer */
const reply = (answer) => send({ type: "answer", id: idOf(question.firstElementChild), answer });

question.addEventListener("click", (event) => {
  const answer = targetOf(event, "[data-answer]")?.dataset.answer;
  // The second click of a double one may land on the next question.
  if (answer && event.detail < 2) reply({ answer });
});
question.addEventListener("submit", (event) => {
  event.preventDefault();
  sentReason = reason();
  reply({ answer: "no", reason: sentReason }).catch((error) => {
    sentReason = "";
    throw error;
  });
});
