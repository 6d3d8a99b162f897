// The small table of values beside the pointer.

import { fill, h } from "./dom.js";

const tip = document.body.appendChild(h("div", { id: "tip", role: "tooltip", hidden: true, "aria-live": "polite" }));

export function hideTip() {
  tip.hidden = true;
}

/**
 * @param {Element} element
 * @param {Point} point A place within the element.
 * @param {{ header?: Child[], rows: Child[][], strong?: number, footer?: Child }} content `strong` is a row to stress.
 */
export function showTip(element, point, { header, rows, strong, footer }) {
  /** @param {string} tag @param {Child[]} cells */
  const cellsOf = (tag, cells) => cells.map((content, at) => h(at ? `${tag}.number` : tag, content));
  const body = rows.map((cells, at) => h(at === strong ? "tr.strong" : "tr", cellsOf("td", cells)));
  fill(tip, h("table", header && h("tr", cellsOf("th", header)), body), footer && h("p.soft", footer));
  Object.assign(tip.style, { left: 0, top: 0 });
  tip.hidden = false;

  const box = element.getBoundingClientRect();
  const [x, y, width, height] = [box.left + point.x, box.top + point.y, tip.offsetWidth, tip.offsetHeight];
  const room = document.documentElement.clientWidth;
  const beside = [x + 20, x - 20 - width].find((left) => left >= 4 && left + width <= room - 4);
  // On a narrow screen the table goes below or above the picture, so that it covers neither that nor the finger.
  const clear = box.bottom + height < innerHeight ? box.bottom : box.top - height;
  const top = Math.max(4, Math.min(beside === undefined ? clear : y - height / 2, innerHeight - height - 4));
  Object.assign(tip.style, { left: `${beside ?? Math.max(4, (room - width) / 2)}px`, top: `${top}px` });
}

addEventListener("scroll", hideTip);
addEventListener("hashchange", hideTip);
