// A sweep as parallel coordinates and as a scatter plot. Colours follow the metric.

import { h, named } from "../base/dom.js";
import { formatHparam, formatNumber, spelled } from "../base/format.js";
import { naturally } from "../base/names.js";
import { ink } from "../base/theme.js";
import { hideTip, showTip } from "../base/tip.js";
import { setView, view } from "../base/view.js";
import { drawAxes, drawMarker } from "../plot/axes.js";
import { fitted, outline, textWidth } from "../plot/pens.js";
import { nearest } from "../plot/plot.js";
import { extentOf, padded, scaleOf, ticksOf } from "../plot/scale.js";
import { rampColor } from "../runs/colors.js";
import { quoted } from "../runs/filter.js";
import { pointer } from "../runs/pointer.js";
import { chooseOnly, filterError, grouping } from "../runs/runs.js";
import { fullName } from "./rows.js";

/** @typedef {import("./rows.js").Row} Row */
/** @typedef {import("./rows.js").Variable} Variable */
/** @typedef {import("../plot/pens.js").Pen} Pen */
/** @typedef {import("../plot/pens.js").Box} Box */
/** @typedef {import("../plot/plot.js").Painted} Painted */

const FEW_VALUES = 8;
const AXIS_PIXELS = 80;

/**
 * An axis for a variable. Text, and a hyperparameter with few values, get a place for each.
 * @param {Variable} variable
 * @param {Row[]} rows
 */
function axisOf(variable, rows) {
  const values = rows.map((row) => variable.value(row) ?? null);
  const distinct = [...new Set(values)].filter((value) => value !== null);
  const title = fullName(variable);
  if (!variable.number || (!variable.statistic && distinct.length <= FEW_VALUES)) {
    const levels = variable.number ? distinct.sort((a, b) => Number(a) - Number(b)) : naturally(distinct);
    const placeOf = new Map(levels.map((level, at) => [level, at]));
    const ticks = levels
      .map((level, value) => ({ value, text: formatHparam(level) }))
      .filter((_, at) => at % Math.ceil(levels.length / FEW_VALUES) === 0);
    const range = /** @type {Interval} */ ([-0.4, levels.length - 0.6]);
    return { variable, title, range, ticks, levels, places: values.map((value) => placeOf.get(value ?? NaN) ?? NaN) };
  }
  const places = values.map((value) => Number(value ?? NaN));
  const [low, high] = extentOf(places);
  const log = low > 0 && high / low >= 50;
  return { variable, title, range: padded([low, high], 0.06, log), log, places };
}

/** @param {Variable} target @param {Row[]} rows */
function colorsOf(target, rows) {
  const axis = axisOf(target, rows);
  return axis.places
    .map(scaleOf(axis, -0.06, 1.06).at)
    .map((share) => (Number.isFinite(share) ? rampColor(share) : ink("bad")));
}

/**
 * Pointing names the nearest row and a click chooses it.
 * @param {HTMLElement} element
 * @param {Row[]} rows
 * @param {Variable[]} variables
 * @param {string[]} colors
 * @param {(place: Point, row: number) => number} distance
 * @param {(pen: Pen, row: number) => void} stress
 * @returns {Painted}
 */
function picking(element, rows, variables, colors, distance, stress) {
  let picked = -1;
  return {
    point(place) {
      const closest = place ? nearest([...rows.keys()], (row) => distance(place, row)) : -1;
      picked = place && closest >= 0 && distance(place, closest) < 30 ? closest : -1;
      if (!place || picked < 0) return hideTip();
      const row = rows[picked];
      const cells = variables.map((one) => [
        fullName(one),
        h("b", one.statistic ? formatNumber(Number(one.value(row) ?? NaN)) : formatHparam(one.value(row))),
      ]);
      showTip(element, place, { header: [named({ name: row.name, color: colors[picked] }), ""], rows: cells });
    },
    overlay(pen) {
      const row = picked < 0 ? rows.findIndex(({ name }) => name === pointer.owner) : picked;
      if (row >= 0) stress(pen, row);
    },
    click: () => picked >= 0 && chooseOnly(rows[picked].runs),
  };
}

/** @param {string} condition */
function addToFilter(condition) {
  const earlier = filterError() ? "" : view.runs.trim();
  const term = /\sor\s/i.test(earlier)
    ? `(${earlier})`
    : /\s/.test(earlier) || !/[()]/.test(earlier)
      ? earlier
      : quoted(earlier);
  setView({ runs: earlier ? `${term} and ${condition}` : condition });
}

/**
 * @param {Pen} pen
 * @param {Box} box
 * @param {HTMLElement} element
 * @param {Row[]} rows
 * @param {Variable[]} hparams
 * @param {Variable} target
 * @returns {Painted}
 */
export function drawParallel(pen, box, element, rows, hparams, target) {
  const shown = hparams.slice(0, Math.max(1, Math.floor((box.right - box.left) / AXIS_PIXELS) - 1));
  const [top, bottom, left, right] = [
    box.top + 28,
    box.bottom - (shown.length < hparams.length ? 34 : 22),
    box.left + 56,
    box.right - 64,
  ];
  const pitch = (right - left) / shown.length;
  const axes = [...shown, target].map((variable, at) => {
    const axis = axisOf(variable, rows);
    return { ...axis, x: Math.round(left + at * pitch) + 0.5, scale: scaleOf(axis, bottom, top) };
  });
  const colors = colorsOf(target, rows);
  // A missing value or NaN lies below the end of its axis.
  const levels = rows.map((_, row) =>
    axes.map(({ scale, places }) => (Number.isFinite(places[row]) ? scale.at(places[row]) : bottom + 12)),
  );
  /** @param {number} row */
  const pathOf = (row) => axes.flatMap(({ x }, at) => [x, levels[row][at]]);
  const isCrowd = rows.length > 100;
  for (const row of rows.keys())
    pen.line(pathOf(row), { color: colors[row], width: isCrowd ? 0 : 1.6, alpha: isCrowd ? 0.35 : 0.8 });

  for (const axis of axes) {
    const [{ x, scale }, isLast] = [axis, axis === axes.at(-1)];
    const type = { color: ink("text"), bold: true, align: /** @type {const} */ ("center") };
    const title = fitted(axis.title, Math.min(pitch - 8, 200), type);
    const half = textWidth(title, type) / 2;
    pen.line([x, top, x, bottom], { color: ink("soft") });
    pen.text(title, Math.max(box.left + half, Math.min(x, box.right - half)), box.top + 12, type);
    const ticks = (axis.ticks ?? ticksOf(axis, 6)).map(({ value, text }) => ({ y: scale.at(value), text }));
    if (!axis.places.every(Number.isFinite)) ticks.push({ y: bottom + 12, text: isLast ? "NaN" : "none" });
    for (const tick of ticks) {
      const text = fitted(tick.text, axis === axes[0] || isLast ? 56 : pitch - 12);
      const start = isLast ? x + 6 : Math.max(0, x - 6 - textWidth(text));
      pen.area(
        outline({ left: start - 2, top: tick.y - 7, right: start + textWidth(text) + 2, bottom: tick.y + 7 }),
        ink("card"),
        0.8,
      );
      pen.text(text, start, tick.y, { color: ink("soft") });
    }
  }
  if (shown.length < hparams.length)
    pen.text(`${shown.length} of ${hparams.length} hyperparameters fit`, box.left, box.bottom - 5, {
      color: ink("soft"),
    });

  /** @param {Point} place @param {number} row */
  function distance({ x, y }, row) {
    const along = Math.max(0, Math.min(shown.length - 1e-9, (x - left) / pitch));
    const [from, to] = levels[row].slice(Math.floor(along));
    return Math.abs(from + (to - from) * (along % 1) - y);
  }
  /** @param {number} x */
  const axisAt = (x) => axes[nearest(axes, (axis) => axis.x - x)];
  return {
    ...picking(element, rows, [target, ...shown], colors, distance, (above, row) => {
      above.line(pathOf(row), { color: ink("card"), width: 7 });
      above.line(pathOf(row), { color: colors[row], width: 3 });
    }),
    selection(from, to) {
      const { x, variable } = axisAt(from.x);
      // A filter compares single runs, so it cannot take a range of the groups' means.
      return grouping() && variable.statistic
        ? null
        : { left: x - 9, right: x + 9, top: Math.min(from.y, to.y), bottom: Math.max(from.y, to.y) };
    },
    select(brush) {
      const { title, scale, levels: all } = axisAt(brush.left);
      const [low, high] = [brush.bottom, brush.top].map(scale.valueAt);
      const name = quoted(title);
      const equals = all
        ?.filter((_, at) => low <= at && at <= high)
        .map((level) => `${name} = ${quoted(formatHparam(level))}`);
      if (!equals)
        addToFilter(
          `${name} >= ${spelled(Number(low.toPrecision(4)))} and ${name} <= ${spelled(Number(high.toPrecision(4)))}`,
        );
      else if (equals.length) addToFilter(equals.length > 1 ? `(${equals.join(" or ")})` : equals[0]);
    },
  };
}

/**
 * @param {Pen} pen
 * @param {Box} box
 * @param {HTMLElement} element
 * @param {Row[]} rows
 * @param {Variable} across
 * @param {Variable} target
 * @returns {Painted}
 */
export function drawScatter(pen, box, element, rows, across, target) {
  const [xAxis, yAxis, colors] = [axisOf(across, rows), axisOf(target, rows), colorsOf(target, rows)];
  const field = drawAxes(pen, box, xAxis, yAxis);
  const places = rows.map((_, row) => ({ x: field.x.at(xAxis.places[row]), y: field.y.at(yAxis.places[row]) }));
  places.forEach(({ x, y }, row) => {
    if (Number.isFinite(x + y)) pen.dot(x, y, rows.length > 100 ? 2.5 : 4.5, colors[row], 0.8);
  });
  const missing = places.filter(({ x, y }) => !Number.isFinite(x + y)).length;
  if (missing)
    pen.text(`${missing} with NaN or no value`, box.right - 8, box.top + 7, { color: ink("bad"), align: "right" });
  const distance = (/** @type {Point} */ { x, y }, /** @type {number} */ row) =>
    Math.hypot(places[row].x - x, places[row].y - y);
  return picking(element, rows, [target, across], colors, distance, (above, row) => {
    above.dot(places[row].x, places[row].y, 7, ink("text"));
    drawMarker(above, places[row].x, places[row].y, colors[row]);
  });
}
