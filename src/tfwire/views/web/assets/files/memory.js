// The tab of memory records. It leads with the answer and the lines of code.

import { select } from "../base/controls.js";
import { badge, card, fill, h, label, prose } from "../base/dom.js";
import { formatBytes, formatCount, percent, plural } from "../base/format.js";
import { bytesColumn, table } from "../base/table.js";
import { store } from "../data/store.js";
import { GREY } from "../runs/colors.js";
import { peakText, poolCard, stepsCard, timelineCard } from "./memory-pictures.js";
import { icicle, picker, shareColumn, tile } from "./parts.js";

/** @template Row @typedef {import("../base/table.js").Column<Row>} Column */

/** @type {Column<{ owner: string }>} */
const OWNER = { name: "owner", value: ({ owner }) => owner, show: ({ owner }) => label(owner) };

/** @param {string} owner */
const isNamed = (owner) => owner !== "(unknown)" && owner !== "(other)";

/** A colour for each of the first few owners, and grey for all others. @param {string[]} owners */
function ownerColors(owners) {
  const [names, colors] = [
    [...new Set(owners.filter(isNamed))],
    store.catalogue.palette.filter((color) => color !== GREY),
  ];
  return (/** @type {string} */ owner) => colors[names.indexOf(owner)] ?? GREY;
}

/**
 * A column of text that is left out if no row has any.
 * @template Row
 * @param {Row[]} rows
 * @param {string} name
 * @param {(row: Row) => string | null} value
 */
const textColumn = (rows, name, value) => rows.some(value) && { name, value };

/** @template {{ line: string | null }} Row @param {Row[]} rows @returns {Column<Row> | false} */
const lineColumn = (rows) =>
  rows.some(({ line }) => line) && {
    name: "line",
    value: ({ line }) => line ?? "(no line)",
    show: ({ line }) => (line ? h("code", line) : h("span.soft", "(no line)")),
  };

/**
 * Where there is padding, a row's tensors and padding add up to its total.
 * @param {Holding[]} rows
 * @param {number | null} whole
 * @returns {(Column<Holding> | false)[]}
 */
function sizeColumns(rows, whole) {
  const isPadded = rows.some((row) => row.padding_bytes);

  return [
    isPadded && bytesColumn("tensors", (row) => row.requested_bytes),
    isPadded && bytesColumn("padding", (row) => row.padding_bytes),
    bytesColumn("total", (row) => row.bytes),
    whole !== null && shareColumn((row) => row.bytes / whole),
    { name: "buffers", value: (row) => row.buffers || null, number: true, descending: true },
  ];
}

/** @param {LineRow[]} rows @param {number | null} whole */
const lineTable = (rows, whole) =>
  table(
    [lineColumn(rows), ...sizeColumns(rows, whole), textColumn(rows, "ops", (row) => row.owners.join(", "))],
    rows,
    "total",
  );

/** @param {HolderRow[]} rows @param {number | null} whole */
const holderTable = (rows, whole) =>
  table(
    [
      lineColumn(rows),
      OWNER,
      ...sizeColumns(rows, whole),
      textColumn(rows, "shapes", (row) => row.shapes.join(", ")),
      textColumn(rows, "passed on by", (row) => row.passed_to.join(", ")),
    ],
    rows,
    "total",
  );

/** @param {GrowthRow[]} rows */
function growthTable(rows) {
  /** @param {GrowthRow} row */
  const show = (row) =>
    `${formatBytes(row.bytes_per_period)} ${row.steps_per_period > 1 ? `every ${formatCount(row.steps_per_period)} steps` : "each step"}`;
  return table(
    [
      lineColumn(rows),
      textColumn(rows, "called from", (row) => row.called_from),
      OWNER,
      { ...bytesColumn("grows by", (row) => row.bytes_per_step), show },
      bytesColumn("held", (row) => row.held_bytes),
      textColumn(rows, "cause", (row) => row.cause),
      textColumn(rows, "shapes", (row) => row.shapes.join(", ")),
    ],
    rows,
  );
}

/** @param {AllocatorDetails} allocator @param {boolean} isText */
function allocatorDetails(allocator, isText) {
  const { peak_bytes: peak, exact, lines, holders, growth, timeline, like_steps: compared } = allocator;
  const colorOf = ownerColors(timeline.owners.map(([owner]) => owner));
  /** @param {string} scope */
  const scopeColor = (scope) => colorOf(holders.find(({ owner }) => `${owner}/`.startsWith(`${scope}/`))?.owner ?? "");
  const leaked = growth.reduce((sum, row) => sum + row.bytes_per_step, 0);
  /** @param {string} name @param {number} size */
  const part = (name, size) => tile(name, formatBytes(size), `${percent(size / peak)} of the peak`);
  const trend = leaked
    ? [`+${formatBytes(leaked)}`, "for each step"]
    : compared
      ? ["None", `over ${plural(compared, "like step")}`]
      : ["Not known", "too few like steps"];
  return [
    growth.length > 0 && card("Growth", null, growthTable(growth)),
    lines.length > 0 && card("Lines of code at the peak", null, lineTable(lines, peak)),
    h(
      "div.tiles",
      tile("Peak", peakText(peak, exact), `${plural(peak, "byte")}, ${exact ? "exact" : "a lower bound"}`),
      tile("Growth", trend[0], trend[1], leaked > 0),
      part("Scratch space", allocator.scratch_bytes),
      part("Padding", allocator.padding_bytes),
    ),
    allocator.notes.map((note) => h("p.soft", prose(note))),
    timeline.positions.length > 1 && timelineCard(allocator, colorOf, isText),
    peak > 0 &&
      card(
        "Holders at the peak",
        h("span.soft.hint", "Click to zoom"),
        icicle(allocator.scopes, peak, exact ? "peak" : "peak, at least", scopeColor),
        holderTable(holders, peak),
      ),
    allocator.steps.length > 1 && stepsCard(allocator),
  ];
}

/** @type {[FailureSize, string][]} */
const FAILURE_SIZES = [
  ["requested_bytes", "Asked for"],
  ["needed_bytes", "Needed"],
  ["in_use_bytes", "In use"],
  ["free_bytes", "Free"],
  ["largest_hole_bytes", "Largest hole"],
  ["limit_bytes", "Limit"],
];

/** @param {FailureDetails} failure @param {boolean} withAnswer */
function failureDetails(failure, withAnswer) {
  const { cause, certain, line, lines, holders, total_bytes: whole } = failure;
  const verdict = cause && `${cause.replaceAll("_", " ").replace("?", "")}${certain ? "" : "?"}`;
  return [
    h(
      "h2.row",
      `Out of memory on ${failure.allocator}`,
      line && h("code", line),
      verdict && badge(verdict, certain ? undefined : "The record does not settle this.", certain ? "bad" : "warn"),
    ),
    withAnswer && h("p", failure.answer),
    lines.length > 0 && card("Lines of code at the failure", null, lineTable(lines, whole)),
    h(
      "div.tiles",
      FAILURE_SIZES.map(([field, name]) => failure[field] !== null && tile(name, formatBytes(failure[field]))),
    ),
    (failure.chunks.length > 0 || failure.map) && poolCard(failure, ownerColors(holders.map(({ owner }) => owner))),
    holders.length > 0 && card("Holders at the failure", null, holderTable(holders, whole)),
  ];
}

/** @param {MemoryDetails} details */
function record({ answer, notes, failures, allocators, is_text: isText }) {
  const body = h("section.stack");
  let chosen = "0";
  /** @param {string} number */
  function show(number) {
    chosen = number;
    fill(body, allocatorDetails(allocators[Number(number)], isText));
  }
  if (allocators.length) show(chosen);
  const options = () =>
    allocators.map(({ name, peak_bytes: peak, exact }, at) => [String(at), `${name}: ${peakText(peak, exact)}`]);
  const isBad = failures.length > 0 || allocators.some(({ growth }) => growth.length);
  return [
    h(
      isBad ? "div.card.answer.alarm" : "div.card.answer",
      answer.map((paragraph) => h("p", prose(paragraph))),
    ),
    notes.map((note) => h("p.soft", prose(note))),
    failures.map((failure) => failureDetails(failure, failures.length > 1)),
    allocators.length > 0 && [
      h(
        "h2.row",
        "Allocator",
        allocators.length > 1 ? select("Allocator", options, () => chosen, show) : h("span.soft", allocators[0].name),
      ),
      body,
    ],
  ];
}

export const memoryTab = () =>
  picker(
    "memory",
    ({ bytes, exact, finding }) => [
      bytes !== null && peakText(bytes, exact),
      finding && badge(finding, undefined, "bad"),
    ],
    record,
  );
