// The search box: a combobox over every concept in the graph.

import { call } from "./api.js";
import { $, element } from "./dom.js";

const box = $("search");
const list = $("matches");
let matches = [];
let active = 0;
let latest = Promise.resolve();

export function setUpSearch(onChoose) {
  const choose = (match) => {
    if (!match) return;
    box.value = "";
    close();
    onChoose(match);
  };
  box.addEventListener("input", () => (latest = search()));
  box.addEventListener("focus", () => (latest = search()));
  box.addEventListener("blur", close);
  box.addEventListener("keydown", async (event) => {
    if (event.isComposing || !["ArrowDown", "ArrowUp", "Enter"].includes(event.key)) return;
    event.preventDefault();
    await latest; // A fast typist's Enter is meant for the matches still on their way.
    if (event.key === "Enter") choose(matches[active]);
    else if (matches.length) highlight((active + (event.key === "ArrowUp" ? -1 : 1) + matches.length) % matches.length);
  });
  list.addEventListener("mousedown", (event) => event.preventDefault()); // Or the box would blur before the click.
  list.addEventListener("click", ({ target }) => choose(matches[[...list.children].indexOf(target.closest("[role]"))]));
}

async function search() {
  const text = box.value;
  if (!text.trim()) return close();
  const reply = await call("search", { text }).catch(({ message }) => ({ matches: [], message }));
  if (text !== box.value || document.activeElement !== box) return;
  matches = reply.matches;
  const nothing = element("p", {}, reply.message ?? "No concept matches. Try a shorter or more general word.");
  list.replaceChildren(...(matches.length ? matches.map(option) : [nothing]));
  list.hidden = false;
  box.ariaExpanded = true;
  highlight(0);
}

function option({ name, detail }, position) {
  return element("div", { id: `match-${position}`, role: "option" }, element("b", {}, name), element("span", {}, detail));
}

function highlight(position) {
  active = position;
  list.querySelectorAll("[role]").forEach((option, i) => (option.ariaSelected = i === active));
  box.setAttribute("aria-activedescendant", `match-${active}`);
}

function close() {
  matches = [];
  list.hidden = true;
  box.ariaExpanded = false;
  box.removeAttribute("aria-activedescendant");
}
