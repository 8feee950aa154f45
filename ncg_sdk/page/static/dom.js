// Names reach the document only as text nodes, through these.

export const $ = (id) => document.getElementById(id);

/** An element with these properties, holding `children`, which are elements or strings. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Replace what a container holds. Focus stays with the same concept, or failing that in the container. */
export function refill(container, children) {
  const focused = container.contains(document.activeElement) ? document.activeElement : null;
  container.replaceChildren(...children);
  if (!focused) return;
  const same = container.querySelector(`[data-concept="${focused.dataset.concept}"]`);
  (same ?? container.querySelector("[data-concept]") ?? $("undo")).focus({ preventScroll: true });
}
