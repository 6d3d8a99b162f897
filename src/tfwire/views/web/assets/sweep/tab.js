// The tab with the table of runs and the pictures of a sweep.

import { checkList, choice, menu, menuButton, select, viewSearch } from "../base/controls.js";
import { card, fill, h } from "../base/dom.js";
import { plural } from "../base/format.js";
import { follow } from "../base/updates.js";
import { setView, toggled, view } from "../base/view.js";
import { isLoading, tagsOf } from "../data/store.js";
import { Plot } from "../plot/plot.js";
import { isFiltering } from "../runs/runs.js";
import { drawParallel, drawScatter } from "./pictures.js";
import { fullName, sweep, tableTags } from "./rows.js";
import { chooseFirst, runsTable, saveTable } from "./table.js";

/** @typedef {import("./rows.js").Variable} Variable */

const TOP = 5;

/**
 * The metric to draw: the one chosen, else the one that the table is sorted by, else the first.
 * @returns {Variable | undefined}
 */
function target() {
  const { metrics } = sweep();
  return metrics.find(({ id }) => id === view.target) ?? metrics.find(({ id }) => id === view.sort) ?? metrics[0];
}

const variables = () => [...sweep().axes, ...sweep().metrics];
/** @returns {Variable | undefined} */
const across = () => variables().find(({ id }) => id === view.across) ?? variables().find((one) => one !== target());

/**
 * @param {string} purpose
 * @param {() => Variable[]} options
 * @param {() => Variable | undefined} read
 * @param {"target" | "across"} name
 */
const variableSelect = (purpose, options, read, name) =>
  select(
    purpose,
    () => options().map((one) => [one.id, fullName(one)]),
    () => read()?.id ?? "",
    (id) => setView({ [name]: id }),
  );

/** @param {Variable} metric */
const rowsWith = (metric) => sweep().chosenRows.filter((row) => metric.value(row) !== undefined);

function pictures() {
  /** @type {Plot} */
  const parallel = new Plot("Parallel coordinates of the chosen runs", (pen, box) => {
    const [{ axes }, y] = [sweep(), target()];
    return y && axes.length ? drawParallel(pen, box, parallel.element, rowsWith(y), axes, y) : undefined;
  });
  /** @type {Plot} */
  const scatter = new Plot("Scatter plot of the chosen runs", (pen, box) => {
    const [x, y] = [across(), target()];
    return x && y && drawScatter(pen, box, scatter.element, rowsWith(y), x, y);
  });
  const parallelCard = card(
    "Parallel coordinates",
    h("span.soft.hint", "Drag along an axis to filter"),
    parallel.element,
  );
  const selects = [
    variableSelect("Metric", () => sweep().metrics, target, "target"),
    h("span.soft", "by"),
    variableSelect("Across", variables, across, "across"),
  ];
  const scatterCard = h("div.card", h("div.row.head", selects), scatter.element);

  /** @param {HTMLElement} element */
  function refresh(element) {
    const isSweep = sweep().rows.length > 1 && target() && across();
    fill(element, isSweep && [sweep().axes.length > 0 && parallelCard, scatterCard]);
    parallel.repaint();
    scatter.repaint();
  }
  return follow(h("div.sweep"), refresh, () => [sweep(), target(), across()]);
}

/** @param {HTMLElement} element */
function constants(element) {
  const shared = sweep().constants;
  const summary = h("summary.soft", `${plural(shared.length, "hyperparameter")} with one value`);
  fill(
    element,
    shared.length > 0 &&
      h(
        "details",
        { open: shared.length <= 12 },
        summary,
        h(
          "div.row.legend",
          shared.map((text) => h("code", text)),
        ),
      ),
  );
}

export function tableTab() {
  /** @param {string} tag */
  const pick = (tag) => setView({ columns: toggled(tableTags(), tag), tags: "" });
  const counted = (/** @type {HTMLElement} */ element) =>
    fill(element, h("span.soft", "Tags "), `${tableTags().length} of ${tagsOf("scalars").length}`);
  const tableCard = h("div.card.table", runsTable());
  return [
    h(
      "div.row.toolbar",
      viewSearch("tags", "Search tags"),
      menu(
        menuButton(
          follow(h("span.text"), counted, () => [tableTags()]),
          "Columns",
        ),
        () => checkList("Search for a tag", tagsOf("scalars"), tableTags, pick),
      ),
      choice(
        "Values",
        [
          [false, "Last"],
          [true, "Best"],
        ],
        () => view.best,
        (best) => setView({ best, statistics: {} }),
      ),
      h(
        "button.chip",
        { onclick: () => chooseFirst(TOP), title: "Switch on the first rows only" },
        `Choose top ${TOP}`,
      ),
      h("button.chip", { onclick: saveTable, title: "Download all rows" }, "CSV"),
    ),
    pictures(),
    follow(tableCard, () =>
      tableCard.setAttribute(
        "data-state",
        !sweep().isComplete || isFiltering() ? "waiting" : isLoading() ? "partial" : "drawn",
      ),
    ),
    follow(h("div"), constants, () => [sweep().constants.join()]),
  ];
}
