// Cards under headings that fold. Only the first few are made at first, since logs can have ten thousand tags.

import { Limit } from "./controls.js";
import { fill, h, icon } from "./dom.js";
import { formatCount } from "./format.js";
import { follow } from "./updates.js";
import { setView, toggled, view } from "./view.js";

/** @typedef {{ title: string, cards: { key: string, make: () => HTMLElement }[] }} Section */

const [FIRST_SECTIONS, FIRST_CARDS] = [10, 12];
// So few charts fit a screen or two, where headings would only leave gaps.
const FEW_TAGS = 9;

/** @param {string} title */
function section(title) {
  const [count, grid, limit] = [h("span.soft"), h("div.grid"), new Limit(title ? FIRST_CARDS : 4 * FIRST_CARDS)];
  const onclick = () => setView({ closed: toggled(view.closed, title) });
  const button = h("button.row", { onclick }, icon("chevron"), title, count);
  const heading = h("h2.fold", button);
  /** @type {Map<string, HTMLElement>} */
  let made = new Map();
  const element = h("section", { "aria-label": title || undefined });
  return {
    /** @param {Section["cards"]} cards */
    show(cards) {
      const isOpen = !view.closed.includes(title);
      made = new Map(cards.slice(0, isOpen ? limit.count : 0).map(({ key, make }) => [key, made.get(key) ?? make()]));
      button.setAttribute("aria-expanded", String(isOpen));
      count.textContent = formatCount(cards.length);
      fill(grid, [...made.values()]);
      fill(element, title && heading, isOpen && [grid, limit.button(cards.length, "tags")]);
      return element;
    },
  };
}

/** @param {() => Section[]} read Returns the same list until the content changes. @param {() => Child} otherwise */
export function sections(read, otherwise) {
  const limit = new Limit(FIRST_SECTIONS);
  /** @type {Map<string, ReturnType<typeof section>>} */
  let made = new Map();

  /** @param {HTMLElement} element */
  function refresh(element) {
    const shown = read().slice(0, limit.count);
    made = new Map(shown.map(({ title }) => [title, made.get(title) ?? section(title)]));
    fill(
      element,
      shown.map(({ title, cards }) => made.get(title)?.show(cards)),
      limit.button(read().length, "sections"),
      !shown.length && otherwise(),
    );
  }

  return follow(h("div.sections"), refresh, () => [read(), view.closed, Limit.raised]);
}

/** Tags by what comes before their first slash. Those without one go first, with those alone under their prefix if many are.
 * @param {string[]} tags
 * @returns {[string, string[]][]}
 */
export function byPrefix(tags) {
  if (tags.length <= FEW_TAGS) return tags.length ? [["", tags]] : [];
  const groups = Map.groupBy(tags, (tag) => tag.slice(0, Math.max(0, tag.indexOf("/"))));
  const lone = [...groups].filter(([prefix, own]) => prefix && own.length === 1);
  const top = groups.get("") ?? [];
  groups.delete("");
  for (const [prefix, own] of lone.length > 1 ? lone : []) {
    groups.delete(prefix);
    top.push(...own);
  }
  /** @type {[string, string[]][]} */
  const first = top.length ? [[groups.size ? "General" : "", top]] : [];
  return [...first, ...Array.from(groups, ([prefix, own]) => /** @type {[string, string[]]} */ ([`${prefix}/`, own]))];
}
