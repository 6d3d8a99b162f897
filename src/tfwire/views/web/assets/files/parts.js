// What the tabs of checkpoints, memory records and data sets share.

import { empty, fill, h, named } from "../base/dom.js";
import { formatBytes, percent } from "../base/format.js";
import { lazy } from "../base/lazy.js";
import { follow } from "../base/updates.js";
import { addressWith, view } from "../base/view.js";
import { source, stampOf, store } from "../data/store.js";

/**
 * One file at a time: a list at the side, and what `show` makes of the chosen one's details.
 * @template Details
 * @param {"checkpoints" | "memory" | "datasets"} kind
 * @param {(file: ListedFile) => Child} describe
 * @param {(details: Details) => Child} show
 */
export function picker(kind, describe, show) {
  const files = () => store.catalogue[kind];
  const chosen = () => files().find((file) => file.label === view.file) ?? files()[0];
  /** @param {ListedFile} file */
  const item = (file) =>
    h(
      "a.item.file",
      { href: addressWith({ file: file.label }), "aria-current": file === chosen(), "data-key": file.label },
      h("span", file.label),
      h("span.row.soft", describe(file)),
    );
  /** @param {HTMLElement} element */
  const list = (element) => {
    element.hidden = files().length < 2;
    fill(element, h("div.list", files().map(item)));
  };

  const main = h("main.file");
  async function load() {
    const file = chosen();
    if (main.dataset.file !== file.label) fill(main, h("h2", file.label), empty("Reading…"));
    main.dataset.file = file.label;
    const details = await source.details({ key: file.details }).catch((error) => {
      fill(main, h("h2", file.label));
      throw error;
    });
    fill(main, h("h2", file.label), show(/** @type {Details} */ (details)));
  }
  // What failed is tried again when the connection is back.
  const stamp = () => (main.dataset.error ? stampOf([]) : 0);
  const wanted = () => (chosen() ? `${store.catalogue.instance} ${chosen().details}` : null);
  return [
    follow(h("aside.files"), list, () => [files(), addressWith({})]),
    lazy(main, { wanted, stamp, isPartial: () => false, load }),
  ];
}

/** @param {string} heading @param {string} figure @param {string} [remark] */
export const tile = (heading, figure, remark, isBad = false) =>
  h("div.card", h("span.soft", heading), h(isBad ? "strong.bad" : "strong", figure), h("span.soft", remark));

/** @param {{ name: string, color: string }[]} entries */
export const key = (entries) => h("div.row.legend", entries.map(named));

/** @type {<Row>(value: (row: Row) => number) => import("../base/table.js").Column<Row>} */
export const shareColumn = (value) => ({
  name: "share",
  value,
  number: true,
  descending: true,
  show: (row) => h("span.figure", { "--share": value(row) }, percent(value(row))),
});

const MOST_LEVELS = 7;
// A narrower scope is not drawn until one above it is zoomed to.
const LEAST_SHARE = 0.002;

/**
 * Sizes by name scope, each scope below its parent. A click zooms in, and one on the top row goes back.
 * @param {Scope[]} scopes
 * @param {number} total
 * @param {string} rootName
 * @param {(scope: string) => string} colorOf
 */
export function icicle(scopes, total, rootName, colorOf) {
  const children = Map.groupBy(scopes, ([, parent]) => parent);
  const element = h("div.icicle");
  /** @type {Scope} */
  const root = ["", "", total];

  /**
   * @param {Scope} scope
   * @param {number} parentSize
   * @param {number} whole
   * @param {number} level
   * @returns {HTMLElement}
   */
  function block(scope, parentSize, whole, level) {
    const [name, parent, size] = scope;
    const below = (level < MOST_LEVELS && children.get(name)?.filter(([, , own]) => own > whole * LEAST_SHARE)) || [];
    const onclick = () => zoomTo(level ? scope : (scopes.find(([other]) => other === parent) ?? root));
    const text = level ? name.slice(parent ? parent.length + 1 : 0) : name || rootName;
    const title = `${name || rootName}: ${formatBytes(size)}, ${percent(size / total)}`;
    const isWide = size / whole > 0.035;
    const looks = {
      onclick,
      title,
      "--color": name ? colorOf(name) : "var(--soft)",
      "data-key": `scope ${name}`,
      tabIndex: isWide ? 0 : -1,
    };
    const button = h(
      below.length ? "button.inner" : "button",
      looks,
      isWide && [h("span", text), h("span.soft", formatBytes(size))],
    );
    return h(
      "div",
      { "--share": size / parentSize },
      button,
      h(
        "div.below",
        below.map((child) => block(child, size, whole, level + 1)),
      ),
    );
  }

  /** @param {Scope} scope */
  const zoomTo = (scope) => fill(element, block(scope, scope[2], scope[2], 0));
  zoomTo(root);
  return element;
}
