// Building the page. Strings only ever become text nodes, and the CSP forbids parsing any as HTML.

import { carryOver, isPressed } from "./press.js";

export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null) node.setAttribute(name, value);
  }
  node.toggleAttribute("data-decides", Boolean(attributes.onclick?.decides));
  return fill(node, ...rest);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

// Text from an agent or a site: isolated, so that it cannot reorder the words around it.
export function foreign(text) {
  const spell = (char) => `\\u${char.codePointAt(0).toString(16).padStart(4, "0")}`;
  return h("bdi", String(text ?? "").replace(/[^\P{C}\n\t]/gu, spell));
}

export function icon(path) {
  const make = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);
  const [svg, line] = [make("svg"), make("path")];
  line.setAttribute("d", path);
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.classList.add("icon");
  return fill(svg, line);
}

const drawn = new WeakMap();
const CONTROLS = "a, button, input, select, summary";

// The control of `node` that stands for one of `old`. The focus must not slip to a neighbour.
function successor(control, old, node) {
  if (control === old) return node;
  const [before, after] = [old, node].map((each) => [...each.querySelectorAll(CONTROLS)]);
  if (before.length === after.length) return after[before.indexOf(control)];
  return after.find((each) => each.textContent === control.textContent);
}

// Make `parent` show `items`, touching only what changed: typing, selection, focus and a
// press under way survive.
export function sync(parent, items, keyOf, draw, versionOf = JSON.stringify) {
  const old = new Map([...parent.children].map((node) => [drawn.get(node)?.key, node]));
  let refocus;
  const nodes = items.map((item) => {
    const [key, version] = [keyOf(item), versionOf(item)];
    const kept = old.get(key);
    if (kept && (drawn.get(kept).version === version || isPressed(kept))) return kept;
    const node = draw(item);
    drawn.set(node, { key, version });
    if (kept) carryOver(kept, node);
    if (kept?.contains(document.activeElement)) refocus = successor(document.activeElement, kept, node);
    return node;
  });
  const wanted = new Set(nodes);
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  for (const node of [...parent.children]) if (!wanted.has(node)) node.remove();
  nodes.forEach((node, at) => {
    if (parent.children[at] !== node) parent.insertBefore(node, parent.children[at] ?? null);
  });
  (refocus ?? focused)?.focus({ preventScroll: true });
}

// Redraw `parent` when `value` differs from what it shows.
export function show(parent, value, draw) {
  sync(parent, value ? [value] : [], () => "only", draw);
}
