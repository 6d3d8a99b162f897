// The tab that says what is damaged, left out or not drawn.

import { card, fill, h, prose } from "./base/dom.js";
import { follow } from "./base/updates.js";
import { store } from "./data/store.js";

const KEYS = [
  ["1 to 8", "Go to a tab"],
  ["/", "Search tags"],
  ["f", "Filter runs"],
  ["Drag", "Zoom; a tall drag zooms y too"],
  ["Ctrl + wheel", "Zoom; so do + and −"],
  ["Double-click, 0", "Reset the zoom"],
  ["← →, Home, End", "Read the values of the chart in focus"],
  ["Shift + ← →", "Move the zoomed range"],
];

export const keysTable = () =>
  h(
    "table.examples",
    KEYS.map(([keys, effect]) => h("tr", h("td", h("kbd", keys)), h("td.soft", effect))),
  );

export function notesTab() {
  /** @param {string} title @param {string[]} sentences */
  const list = (title, sentences) =>
    sentences.length > 0 &&
    card(
      title,
      null,
      h(
        "ul",
        sentences.map((text) => h("li", prose(text))),
      ),
    );
  /** @param {HTMLElement} element */
  function refresh(element) {
    const { problems, notes, undrawn } = store.catalogue;
    const cards = [list("Problems", problems), list("Joined, thinned or left out", notes), list("Not drawn", undrawn)];
    if (cards[0]) cards[0].classList.add("alarm");
    fill(element, cards.some(Boolean) ? cards : h("p.empty", "Nothing is damaged, and nothing was left out."));
  }
  return follow(h("main.file"), refresh, () => [store.catalogue]);
}
