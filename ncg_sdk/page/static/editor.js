// The dialog in which a concept is set true or false.

import { $, element } from "./dom.js";

const MARGIN = 8;
const editor = $("editor");
let current;

/** `state(concept, value, errorLine)` resolves to whether the fact was accepted. */
export function setUpEditor(state) {
  editor.addEventListener("click", async ({ target }) => {
    if (target === editor || target === $("editor-close")) return editor.close();
    if (!target.matches("button")) return;
    const { concept, opener } = current;
    if (!(await state(concept, target.value ? Number(target.value) : undefined, $("editor-error")))) return;
    editor.close();
    // The update has replaced a card or a chip, so the browser cannot return the focus to it.
    (opener.querySelector(`[data-concept="${concept}"]`) ?? $("undo")).focus({ preventScroll: true });
  });
}

export function openEditor(concept, { name, detail, percent, fact, addition = [] }, anchor) {
  current = { concept, opener: anchor.closest("#labels, #facts, #causes") ?? $("drawing") };
  $("editor-name").textContent = name;
  $("editor-detail").textContent = detail ?? `${percent} likely${fact ? `; you said ${fact.words}` : ""}`;
  $("editor-addition").replaceChildren(
    ...addition.map((cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)))),
  );
  $("editor-unset").hidden = !fact;
  $("editor-error").textContent = "";
  editor.showModal();
  placeBeside(anchor.getBoundingClientRect());
}

function placeBeside({ left, width, top, bottom }) {
  const within = (wanted, room) => `${Math.max(MARGIN, Math.min(wanted, room - MARGIN))}px`;
  const { offsetWidth, offsetHeight } = editor;
  const fitsBelow = bottom + offsetHeight + 2 * MARGIN < innerHeight;
  editor.style.left = within(left + (width - offsetWidth) / 2, document.documentElement.clientWidth - offsetWidth);
  editor.style.top = within(fitsBelow ? bottom + MARGIN : top - MARGIN - offsetHeight, innerHeight - offsetHeight);
}

// An error makes the dialog taller, and must not push it off the screen.
new ResizeObserver(() => {
  editor.style.top = `${Math.max(MARGIN, Math.min(editor.offsetTop, innerHeight - editor.offsetHeight - MARGIN))}px`;
}).observe(editor);
