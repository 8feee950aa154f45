// Each concept's effect on a label, and what would give the runner-up.

import { $, element, refill } from "./dom.js";

export function showEffects({ effects, labels, concepts }) {
  $("effects-body").hidden = !effects;
  if (!effects) return;
  const choices = [...new Set([...labels, effects.label])];
  $("effects-label").replaceChildren(...choices.map((value) => element("option", { value }, concepts[value].name)));
  $("effects-label").value = effects.label;
  $("effects-summary").textContent = effects.summary;
  refill($("causes"), effects.causes.map((cause) => causeRow(cause, concepts[cause.concept].name)));
  $("runner-up").firstElementChild.textContent = effects.runnerUp;
  if (!effects.changes.length && document.activeElement === $("try")) $("undo").focus({ preventScroll: true });
  $("try").hidden = !effects.changes.length;
}

function causeRow({ concept, scores, effect, lowers, from, to }, name) {
  const row = element(
    "button",
    { className: lowers ? "cause lowers" : "cause", title: name },
    element("span", {}, name),
    element("i", {}),
    element("span", { className: "small" }, scores),
    element("b", {}, effect),
  );
  row.dataset.concept = concept;
  row.style.setProperty("--from", `${100 * from}%`);
  row.style.setProperty("--to", `${100 * to}%`);
  return row;
}
