// Tables that sort all their rows by any column, and show more of them on request.

import { Limit } from "./controls.js";
import { empty, fill, h } from "./dom.js";
import { formatBytes, formatExact, formatNumber } from "./format.js";
import { naturally } from "./names.js";
import { follow, memo, update } from "./updates.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} name
 * @property {string} [id] Tells apart columns of the same name.
 * @property {(row: Row) => Hparam | undefined} value What to sort by.
 * @property {(row: Row) => Child} [show]
 * @property {boolean} [number]
 * @property {boolean} [descending] The direction of the first click.
 * @property {() => Child} [extra] More for the heading.
 */
/** @typedef {{ sort: string, descending: boolean }} Order */

/**
 * Rows without a value come last in both directions, after those with NaN.
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {Order} order
 */
export function sorted(rows, columns, { sort, descending }) {
  const column = columns.find(({ id, name }) => (id ?? name) === sort);
  if (!column) return rows;
  const cells = rows.map((row) => ({ row, value: column.value(row) ?? null }));
  const present = cells.filter(({ value }) => value !== null && !Number.isNaN(value));
  const sign = descending ? -1 : 1;
  const ordered = column.number
    ? present.sort((a, b) => sign * (Number(a.value) - Number(b.value) || 0))
    : naturally(present, ({ value }) => String(value));
  if (descending && !column.number) ordered.reverse();
  const absent = [NaN, null].flatMap((missing) => cells.filter(({ value }) => Object.is(value, missing)));
  return [...ordered, ...absent].map(({ row }) => row);
}

/** @template Row @param {Column<Row>} column @param {Row} row */
function cell(column, row) {
  const value = column.value(row) ?? "";
  const title = typeof value === "number" ? formatExact(value) : String(value);
  const content = value !== "" && (column.show?.(row) ?? (typeof value === "number" ? formatNumber(value) : title));
  return h(column.number ? "td.number" : "td", { title }, content);
}

/**
 * @template Row
 * @param {() => { columns: Column<Row>[], rows: Row[] }} read Returns the same object until the content changes.
 * @param {Order} order
 * @param {(order: Order) => void} reorder
 */
export function liveTable(read, order, reorder) {
  const limit = new Limit(100);

  /** @param {Column<Row>} column */
  function heading({ name, id = name, number, descending = false, extra }) {
    const sorts = id === order.sort;
    const onclick = () => reorder({ sort: id, descending: sorts ? !order.descending : descending });
    const state = {
      "aria-sort": sorts ? (order.descending ? "descending" : "ascending") : undefined,
      "data-column": id,
    };
    return h(
      number ? "th.number" : "th",
      state,
      h("button", { onclick, title: name, "data-key": id }, name),
      extra?.(),
    );
  }

  const [headings, tbody] = [h("tr"), h("tbody")];
  const grid = h("table", h("thead", headings), tbody);
  // New values leave the headings alone, or a list that is open in one would close.
  const head = memo(
    () => [order.sort, order.descending, JSON.stringify(read().columns)],
    () => fill(headings, read().columns.map(heading)),
  );

  /** @param {HTMLElement} element */
  function refresh(element) {
    const { columns, rows } = read();
    const body = sorted(rows, columns, order)
      .slice(0, limit.count)
      .map((row) =>
        h(
          "tr",
          columns.map((column) => cell(column, row)),
        ),
      );
    fill(tbody, body);
    head();
    fill(element, grid, limit.button(rows.length, "rows"), !rows.length && empty("Nothing matches."));
  }

  return follow(h("div.scroll"), refresh, () => [read(), order.sort, order.descending, limit.count]);
}

/**
 * A table of fixed rows, largest first by the column `sort`.
 * @template Row
 * @param {(Column<Row> | false)[]} columns
 * @param {Row[]} rows
 */
export function table(columns, rows, sort = "") {
  const content = { columns: columns.filter((column) => column !== false), rows };
  const order = { sort, descending: true };
  return liveTable(
    () => content,
    order,
    (changed) => {
      Object.assign(order, changed);
      update();
    },
  );
}

/** @type {<Row>(name: string, value: (row: Row) => number) => Column<Row>} */
export const bytesColumn = (name, value) => ({
  name,
  value,
  number: true,
  descending: true,
  show: (row) => formatBytes(value(row)),
});
