// The table of runs, or of groups.

import { select } from "../base/controls.js";
import { badge, h, label } from "../base/dom.js";
import { csvLine, downloadCsv } from "../base/download.js";
import { formatNumber } from "../base/format.js";
import { liveTable, sorted } from "../base/table.js";
import { memo } from "../base/updates.js";
import { setView, view } from "../base/view.js";
import { figuresOf } from "../data/figures.js";
import { extentOf } from "../plot/scale.js";
import { pointsAt } from "../runs/pointer.js";
import { chooseOnly, grouping } from "../runs/runs.js";
import { runSwitch } from "../runs/sidebar.js";
import { fullName, sweep } from "./rows.js";

/** @typedef {import("./rows.js").Row} Row */
/** @typedef {import("../base/table.js").Column<Row>} Column */

/** @param {import("./rows.js").Variable} metric @returns {Column} */
function metricColumn(metric) {
  const { name, statistic = "last" } = metric;
  const best = figuresOf(name)?.best ?? (statistic === "last" ? null : statistic);
  const [low, high] = extentOf(sweep().rows.map((row) => Number(metric.value(row) ?? NaN)));
  /** @param {Row} row */
  function show(row) {
    const { mean = NaN, deviation = NaN, count = 0 } = metric.summary?.(row) ?? {};
    return h(
      Number.isFinite(mean) ? "span.figure" : "span.figure.bad",
      {
        "--share":
          best && Number.isFinite(mean) ? Math.abs(mean - (best === "max" ? low : high)) / (high - low) || 0 : 0,
      },
      formatNumber(mean),
      Number.isFinite(deviation) && h("span.soft", ` ± ${formatNumber(deviation, 3)}`),
      count < (row.n ?? 0) && [" ", badge(`${count} of ${row.n}`, "The other runs have no finite value.", "warn")],
    );
  }
  const options = () => ["last", "min", "max"].map((one) => [one, one]);
  /** @param {string} chosen */
  const write = (chosen) => setView({ statistics: { ...view.statistics, [name]: /** @type {Statistic} */ (chosen) } });
  return {
    ...metric,
    descending: best === "max",
    show,
    extra: () => select(`Statistic of ${name}`, options, () => statistic, write),
  };
}

const content = memo(
  () => [sweep()],
  () => {
    const { rows, hparams, metrics } = sweep();
    /** @type {Column[]} */
    const columns = [
      {
        id: "name",
        name: grouping() ? "group" : "run",
        value: ({ name }) => name,
        show: ({ name, short, runs }) => h("label.row", pointsAt(name), runSwitch(runs, name), label(short, name)),
      },
      ...(grouping() ? [{ name: "n", number: true, value: (/** @type {Row} */ { n }) => n }] : []),
      ...metrics.map(metricColumn),
      ...hparams,
    ];
    return { rows, columns };
  },
);

const sortedRows = () => sorted(content().rows, content().columns, view);

export const runsTable = () => liveTable(content, view, setView);

/** @param {number} count */
export const chooseFirst = (count) =>
  chooseOnly(
    sortedRows()
      .slice(0, count)
      .flatMap(({ runs }) => runs),
  );

export function saveTable() {
  const { hparams, metrics } = sweep();
  const header = [
    ...(grouping() ? ["group", "runs"] : ["run"]),
    ...metrics.map(fullName).flatMap((name) => (grouping() ? [`${name}/mean`, `${name}/std`, `${name}/count`] : name)),
    ...hparams.map(fullName),
  ];
  const lines = sortedRows().map((row) => {
    const figures = metrics.flatMap(({ summary }) => {
      const { mean, deviation, count = 0 } = summary?.(row) ?? {};
      return grouping() ? [mean, count > 1 ? deviation : null, count] : [mean];
    });
    return [row.name, ...(grouping() ? [row.n] : []), ...figures, ...hparams.map(({ value }) => value(row))];
  });
  downloadCsv("runs", [header, ...lines].map(csvLine));
}
