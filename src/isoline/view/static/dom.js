// Strings only ever become text nodes. The Content-Security-Policy rejects markup.

const SIGNS = { ok: "✓", warning: "!", error: "✕" };

export const byId = (id) => document.getElementById(id);

/** `kind` is a tag and its classes, as in "p.note.dim". Empty children are left out. */
export function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  return fill(made, ...children);
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(2).filter(Boolean));
  return parent;
}

/** Like `fill`, but a button that had the focus passes it to the button that takes its place. */
export function redraw(parent, ...children) {
  const keyOf = (each) => each.dataset.id ?? each.textContent;
  const alike = (key) => [...parent.querySelectorAll("button")].filter((each) => keyOf(each) === key);
  const focused = document.activeElement;
  const key = focused !== parent && parent.contains(focused) ? keyOf(focused) : undefined;
  const position = alike(key).indexOf(focused);
  fill(parent, ...children);
  alike(key)[position]?.focus({ preventScroll: true });
}

export function button(kind, onClick, ...children) {
  const made = element(`button.${kind}`, ...children);
  made.addEventListener("click", onClick);
  return made;
}

/** Shows a status by its shape as well as by its colour. */
export function badge(status) {
  const made = element(`span.badge.${status}`, SIGNS[status]);
  made.setAttribute("role", "img");
  made.setAttribute("aria-label", status);
  return made;
}

/** A list of [label, ...lines], without those that have no line. */
export function facts(rows) {
  const filled = rows.map((row) => row.flat().filter(Boolean)).filter((row) => row.length > 1);
  return element(
    "dl",
    filled.map(([label, ...lines]) => [element("dt", label), element("dd", lines.map((line) => element("div", line)))]),
  );
}

export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;

export const placeOf = (source) => [source.file, source.line].filter(Boolean).join(":");

export const fieldAndPlace = (source) =>
  element("p.dim.source", [source.field, placeOf(source)].filter(Boolean).map((each) => element("span", each)));
