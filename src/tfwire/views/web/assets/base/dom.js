// Making elements. Names from the files only ever become text nodes and attribute values.

/**
 * An element, as in `h("p.soft", { title }, "text", child)`. A name with a dash is an attribute, one that starts with
 * two is a style variable, and any other is a property.
 * @template {string} Spec
 * @param {Spec} spec
 * @param {(Child | Record<string, unknown>)[]} rest
 * @returns {(Spec extends `${infer Tag}.${string}` ? Tag : Spec) extends infer Name extends keyof HTMLElementTagNameMap
 *   ? HTMLElementTagNameMap[Name] : HTMLElement}
 */
export function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const [name, value] of Object.entries(rest[0]?.constructor === Object ? (rest.shift() ?? {}) : {})) {
    if (value === undefined) continue;
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name.includes("-")) element.setAttribute(name, value);
    else Reflect.set(element, name, value);
  }
  element.append(...nodesOf(/** @type {Child[]} */ (rest)));
  return /** @type {never} */ (element);
}

/** @param {Child} child @returns {(Node | string)[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  return typeof child === "number" ? [String(child)] : child ? [child] : [];
}

/**
 * Give an element these children. Those that it has already stay in place, and the keyboard's focus passes from a
 * removed control to the new one with the same `data-key`.
 * @param {Element} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  const nodes = nodesOf(children).map((node) => (typeof node === "string" ? new Text(node) : node));
  const kept = new Set(nodes);
  for (const node of [...element.childNodes]) if (!kept.has(node)) node.remove();
  let next = element.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else element.insertBefore(node, next);
  }
  const heir = focused && element.querySelector(`[data-key="${CSS.escape(focused)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
export function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

// Strokes in a square of 16.
const ICONS = {
  logo: "M2 3l3.5 7.5L8 7.5l2.5 5H14",
  pin: "M5.5 2h5M6.5 2v4.5L4 10h8L9.5 6.5V2M8 10v4.5",
  grow: "M9.5 2.5h4v4M13.5 2.5L9 7M6.5 13.5h-4v-4M2.5 13.5L7 9",
  more: "M3 7.6v.8M8 7.6v.8M13 7.6v.8M2.6 8h.8M7.6 8h.8M12.6 8h.8",
  theme: "M13.5 9.5A6 6 0 0 1 6.5 2.5a6 6 0 1 0 7 7z",
  runs: "M2.5 4h11M2.5 8h11M2.5 12h11",
  help: "M5.5 5.5a2.5 2.5 0 1 1 3.8 2.1C8.5 8.1 8 8.6 8 9.8M8 12.8v.2",
  close: "M4 4l8 8M12 4l-8 8",
  chevron: "M4 6l4 4 4-4",
};

/** @param {keyof typeof ICONS} name */
export function icon(name) {
  const element = svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" });
  element.append(svg("path", { d: ICONS[name] }));
  return element;
}

/** @param {string} color */
export const dot = (color) => h("span.dot", { "--color": color });

/** A name that loses its start where there is no room, since its end says most. @param {string} name */
export const label = (name, title = name) => h("span.name", { title }, h("bdi", { dir: "ltr" }, name));

/** @param {{ name: string, short?: string, color: string }} owner */
export const named = ({ name, short, color }) => h("span.row", dot(color), label(short ?? name, name));

/** @param {Child} text @param {string} [title] */
export const badge = (text, title, tone = "plain") => h(`span.badge.${tone}`, { title }, text);

/** A sentence of the library's, with what stands between backticks as code. @param {string} text */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part));

/** @param {Child[]} content */
export const empty = (...content) => h("p.empty", content);

/** @param {string} title @param {Child} extras @param {Child[]} body */
export const card = (title, extras, ...body) => h("div.card", h("div.row.head", h("h3", label(title)), extras), body);
