// From what the user does to what the page shows.

import { call } from "./api.js";
import { $ } from "./dom.js";
import { drawingWidth, showDrawing } from "./drawing.js";
import { openEditor, setUpEditor } from "./editor.js";
import { showEffects } from "./effects.js";
import { Inquiry } from "./inquiry.js";
import { showPanels } from "./panels.js";
import { setUpSearch } from "./search.js";

const NOT_SURE = 0.5;
const SETTLE_MS = 120;

let inquiry = null;
let drawnWidth = null;
let queue = Promise.resolve();

/** Changes run in turn, so each builds on the last. Resolves to whether this one succeeded. */
function change(action, errorLine = $("error")) {
  queue = queue.then(async () => {
    document.body.ariaBusy = true;
    try {
      drawnWidth = drawingWidth();
      await action(drawnWidth);
      show();
      return true;
    } catch (error) {
      errorLine.textContent = error.message;
      return false;
    } finally {
      document.body.ariaBusy = false;
    }
  });
  return queue;
}

function show() {
  const wasWelcoming = !$("welcome").hidden;
  $("error").textContent = "";
  $("welcome").hidden = true;
  $("result").hidden = $("change").hidden = false;
  showPanels(inquiry);
  showEffects(inquiry.view);
  showDrawing(inquiry.view.drawing);
  if (wasWelcoming) $("asking").focus({ preventScroll: true });
}

function look(file) {
  if (!file) {
    $("error").textContent = "That is not a file. Save the photo first, or copy the image itself.";
    return;
  }
  $("editor").close();
  change(async (width) => {
    inquiry = await Inquiry.about(file, width, $("effects").open).catch(({ message }) => {
      throw new Error(`${file.name}: ${message}`);
    });
  });
}

function state(concept, value, errorLine) {
  return change((width) => inquiry.state(concept, value, width), errorLine);
}

function reply(choice) {
  const { question } = inquiry.view;
  if (question) state(question.concept, { yes: question.yes, no: question.no, unsure: NOT_SURE }[choice]);
}

function edit(target) {
  const button = target.closest("[data-concept]");
  if (button) openEditor(Number(button.dataset.concept), inquiry.view.concepts[button.dataset.concept], button);
}

function measure(label) {
  change((width) => inquiry.measure({ effects: $("effects").open, label }, width));
}

const undo = () => change((width) => inquiry.undo(width));

const SHORTCUTS = new Map([
  ["y", () => reply("yes")],
  ["n", () => reply("no")],
  ["s", () => reply("unsure")],
  ["u", undo],
  ["/", () => $("search").focus()],
]);

function onKey(event) {
  const { target, key, ctrlKey, metaKey, altKey, shiftKey, repeat } = event;
  if (!inquiry || repeat || altKey || target.closest("input, select, dialog")) return;
  let action = SHORTCUTS.get(key.toLowerCase());
  if (ctrlKey || metaKey) action = key === "z" && !shiftKey ? undo : null;
  else if (target.matches(".card") && (key === "Enter" || key === " ")) action = () => edit(target);
  if (!action) return;
  event.preventDefault();
  action();
}

for (const button of [$("choose"), $("change")]) button.addEventListener("click", () => $("file").click());
$("file").addEventListener("change", ({ target }) => {
  if (target.files.length) look(target.files[0]);
  target.value = ""; // So that the same file can be chosen again.
});
addEventListener("paste", ({ target, clipboardData }) => {
  if (clipboardData.files.length || target !== $("search")) look(clipboardData.files[0]);
});
addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", () => document.body.classList.remove("dropping"));
addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dropping");
  look(event.dataTransfer.files[0]);
});

addEventListener("keydown", onKey);
$("result").addEventListener("click", ({ target }) => edit(target));
for (const button of $("replies").children) button.addEventListener("click", () => reply(button.value));
$("undo").addEventListener("click", undo);
$("clear").addEventListener("click", () => change((width) => inquiry.clear(width)));
$("effects").addEventListener("toggle", () => measure());
$("effects-label").addEventListener("change", ({ target }) => measure(Number(target.value)));
$("try").addEventListener("click", () => {
  const { changes } = inquiry.view.effects;
  change((width) => inquiry.stateAll(changes, width));
});
setUpEditor(state);
setUpSearch((match) => openEditor(match.concept, inquiry.view.concepts[match.concept] ?? match, $("search")));

let resizing;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(() => {
    if (inquiry && drawingWidth() !== drawnWidth) change((width) => inquiry.redraw(width));
  }, SETTLE_MS);
});

call("about").then(
  ({ summary }) => ($("summary").textContent = summary),
  ({ message }) => ($("error").textContent = message),
);
