// The server's drawing, with its cards made into buttons that glide from where they were.

import { $, refill } from "./dom.js";

const GLIDE = { duration: 220, easing: "ease-out" };
const NARROWEST = 300;
const WIDEST = 1200;

/** The width to ask for. It can be known while the panel is still hidden. */
export function drawingWidth() {
  const result = $("result");
  const wasHidden = result.hidden;
  result.hidden = false;
  const width = $("drawing").clientWidth;
  result.hidden = wasHidden;
  return Math.min(Math.max(width, NARROWEST), WIDEST);
}

export function showDrawing(markup) {
  const before = new Map(cards().map((card) => [card.dataset.concept, place(card)]));
  const svg = new DOMParser().parseFromString(markup, "image/svg+xml").documentElement;
  for (const card of svg.querySelectorAll(".card")) {
    card.setAttribute("role", "button");
    card.setAttribute("tabindex", "0");
  }
  refill($("drawing"), [svg]);
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  svg.querySelector(".links").animate({ opacity: [0, 0.2, 1] }, GLIDE);
  for (const card of cards()) {
    const from = before.get(card.dataset.concept);
    card.animate(from ? { transform: [from, place(card)] } : { opacity: [0, 1] }, GLIDE);
  }
}

function cards() {
  return [...$("drawing").querySelectorAll(".card")];
}

function place(card) {
  const { e, f } = card.transform.baseVal[0].matrix;
  return `translate(${e}px, ${f}px)`;
}
