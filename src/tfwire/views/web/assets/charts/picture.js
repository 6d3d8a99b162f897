// Painting a chart's curves.

import { ink } from "../base/theme.js";
import { drawAxes } from "../plot/axes.js";
import { widened } from "../plot/pens.js";
import { asColumns, FAR, near, pathOf } from "./paths.js";
import { MOST_WITH_RAW, xAxisOf, yRangeOf } from "./ranges.js";

/** @typedef {import("./curves.js").Curve} Curve */
/** @typedef {import("../plot/pens.js").Pen} Pen */
/** @typedef {import("../plot/axes.js").Field} Field */
/** @typedef {{ logy: boolean, trim: boolean, yzoom: Interval | undefined }} Scaling */

// A jagged outline is slow to fill, so a band takes its widest extent within so many pixels.
const BAND_PIXELS = 1.5;

/**
 * @param {Pen} pen
 * @param {Curve} curve
 * @param {Numbers} values
 * @param {Field} field
 * @param {number} width
 * @param {number} alpha
 */
function drawLine(pen, curve, values, field, width, alpha) {
  const { path, lone, travel } = pathOf(curve, values, field);
  // A thick line that zigzags densely is slow to paint, and a thin one or upright strokes fill the same area.
  const [{ color, dash }, columns] = [curve, field.right - field.left];
  const perColumn = path.length / 2 / columns;
  if (perColumn > 1.5 && travel > 3 * columns) pen.line(asColumns(path), { color, alpha: Math.min(1, 1.4 * alpha) });
  else if (perColumn > 1 && travel > 8 * columns) pen.line(path, { color, width: 0, alpha });
  else pen.line(path, { color, width, alpha, dash });
  const dots = width > 1 && path.length <= 26 && !curve.smoothed ? path : lone;
  for (let at = 0; at < dots.length; at += 2) {
    if (!Number.isNaN(dots[at])) pen.dot(dots[at], dots[at + 1], dots === lone && width ? 3 : 2.2, curve.color, alpha);
  }
}

/**
 * A group's mean is dotted where one of its runs is missing, or it would seem to improve when the worst one dies.
 * @param {Pen} pen
 * @param {Curve} curve
 * @param {Field} field
 * @param {number} width
 * @param {number} alpha
 */
function drawMain(pen, curve, field, width, alpha) {
  const { y, count, owner } = curve;
  if (!count?.some((n) => n < (owner.n ?? 0))) return drawLine(pen, curve, y, field, width, alpha);
  /** @param {number} at */
  const isShort = (at) => count[at] < (owner.n ?? 0);
  drawLine(
    pen,
    curve,
    y.map((value, at) => (isShort(at) ? NaN : value)),
    field,
    width,
    alpha,
  );
  const rest = y.map((value, at) => (isShort(at - 1) || isShort(at) || isShort(at + 1) ? value : NaN));
  drawLine(pen, { ...curve, dash: [2, 3] }, rest, field, width, alpha * 0.75);
}

/** @param {Pen} pen @param {Curve} curve @param {Field} field @param {number} alpha */
function drawBand(pen, { x, low, high, color }, field, alpha) {
  if (!low || !high) return;
  /** @type {{ across: number, top: number, bottom: number }[][]} */
  const stretches = [[]];
  for (let at = 0; at < x.length; at++) {
    // On a log scale, a band that reaches below zero reaches the bottom.
    const isBelow = low[at] <= 0 && Number.isNaN(field.y.at(low[at]));
    const [across, top, bottom] = [field.x.at(x[at]), field.y.at(high[at]), isBelow ? FAR : field.y.at(low[at])].map(
      near,
    );
    const columns = stretches[stretches.length - 1];
    const last = columns.at(-1);
    if (Number.isNaN(across + top + bottom)) {
      if (last) stretches.push([]);
    } else if (last && Math.abs(across - last.across) < BAND_PIXELS) {
      Object.assign(last, { top: Math.min(top, last.top), bottom: Math.max(bottom, last.bottom) });
    } else columns.push({ across, top, bottom });
  }
  const path = stretches.flatMap((columns) => [
    ...columns.flatMap(({ across, top }) => [across, top]),
    ...columns.toReversed().flatMap(({ across, bottom }) => [across, bottom]),
    NaN,
    NaN,
  ]);
  pen.area(path, color, alpha);
}

/**
 * Marks at the edges for values that have no place: a cross for NaN and the infinities, a triangle for the rest.
 * @param {Pen} pen
 * @param {Curve} curve
 * @param {Field} field
 * @param {boolean} withOutliers
 */
function drawMarks(pen, { x, value, color }, field, withOutliers) {
  const [low, high] = field.y.range;
  const found = { nonFinite: false, unplaced: false };
  for (let at = 0, marked = NaN; at < x.length; at++) {
    if (low <= value[at] && value[at] <= high) continue;
    const across = field.x.at(x[at]);
    const isNumber = Number.isFinite(value[at]);
    const isUnplaced = isNumber && Number.isNaN(field.y.at(value[at]));
    if (!(field.left - 1 <= across && across <= field.right + 1) || (isNumber && !isUnplaced && !withOutliers))
      continue;
    found.nonFinite ||= !isNumber;
    found.unplaced ||= isUnplaced;
    if (Math.abs(across - marked) < 9) continue;
    marked = across;
    const [tip, base] = value[at] < low ? [field.bottom, field.bottom - 6] : [field.top - 4, field.top + 2];
    const [left, right] = [across - 3.5, across + 3.5];
    if (isNumber) pen.area([across, tip, left, base, right, base], color);
    else pen.line([left, tip, right, base, NaN, NaN, left, base, right, tip], { color, width: 1.8 });
  }
  return found;
}

/**
 * One curve as the pointer brings it forward.
 * @param {Pen} pen
 * @param {Curve} curve
 * @param {Field} field
 */
export function drawStressed(pen, curve, field) {
  drawBand(pen, curve, field, 0.18);
  if (curve.smoothed) drawLine(pen, curve, curve.value, field, 0, 0.35);
  drawMain(pen, curve, field, 2.2, 1);
}

/**
 * @param {Pen} pen
 * @param {import("../plot/pens.js").Box} box
 * @param {import("./curves.js").Chart} chart
 * @param {Scaling} scaling
 */
export function drawChart(pen, box, chart, { logy, trim, yzoom }) {
  const { curves } = chart;
  const range = yzoom && !(logy && yzoom[0] <= 0) ? yzoom : yRangeOf(chart, logy, trim);
  const field = drawAxes(pen, box, xAxisOf(chart), { range, log: logy });
  const isCrowd = curves.length > MOST_WITH_RAW;
  pen.within(widened(field, 3), () => {
    for (const curve of isCrowd ? [] : curves) {
      drawBand(pen, curve, field, curves.length > 8 ? 0.09 : 0.16);
      if (curve.smoothed) drawLine(pen, curve, curve.value, field, 0, Number(ink("faint")));
    }
    for (const curve of curves) drawMain(pen, curve, field, isCrowd ? 0 : 1.6, isCrowd ? 0.6 : 1);
  });
  // A crowd has no unsmoothed lines, so a spike that smoothing flattens gets a mark.
  const found = curves.map((curve) => drawMarks(pen, curve, field, (trim || isCrowd) && !yzoom));
  return { field, nonFinite: found.some((one) => one.nonFinite), unplaced: found.some((one) => one.unplaced) };
}
