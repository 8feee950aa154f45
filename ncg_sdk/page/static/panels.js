// The answer, the question and the facts, as the server worded them.

import { $, element, refill } from "./dom.js";

export function showPanels({ name, preview, view, facts, canUndo }) {
  const best = view.concepts[view.labels[0]];
  if ($("photo").src !== preview) $("photo").src = preview;
  $("file-name").textContent = $("file-name").title = name;
  $("answer").textContent = $("answer").title = best.name;
  $("probability").textContent = best.percent;
  $("warnings").replaceChildren(...view.warnings.map((text) => element("p", { className: "warning" }, text)));
  $("remarks").replaceChildren(...view.remarks.map((text) => element("p", {}, text)));
  $("small-print").textContent = view.smallPrint;
  refill($("labels"), view.labels.map((concept) => labelRow(concept, view.concepts[concept])));
  showQuestion(view);

  const chips = [...facts.keys()].map((concept) => factChip(concept, view.concepts[concept]));
  const hint = element("p", { className: "small" }, "Choose a concept to say whether it is true or false.");
  refill($("facts"), chips.length ? chips : [hint]);
  // Unlike `disabled`, this leaves the keyboard's focus where it is.
  $("undo").ariaDisabled = !canUndo;
  $("clear").ariaDisabled = !facts.size;
}

function showQuestion({ question, confident }) {
  if (!question && $("replies").contains(document.activeElement)) $("asking").focus({ preventScroll: true });
  $("replies").hidden = !question;
  $("asking").classList.toggle("open", Boolean(question));
  if (question) {
    $("question").replaceChildren("Is it ", element("em", {}, question.name), "?");
    $("question-detail").textContent = question.detail;
  } else {
    $("question").textContent = "No more questions";
    $("question-detail").textContent = confident ? "The answer is confident." : "No question would help.";
  }
}

function labelRow(concept, { name, percent, probability }) {
  const row = conceptButton(concept, "label", name, percent);
  row.style.setProperty("--share", `${100 * probability}%`);
  return row;
}

function factChip(concept, { name, fact }) {
  return conceptButton(concept, `chip ${fact.verdict}`, name, fact.words);
}

function conceptButton(concept, className, name, figure) {
  const button = element("button", { className, title: name }, element("span", {}, name), " ", element("b", {}, figure));
  button.dataset.concept = concept;
  return button;
}
