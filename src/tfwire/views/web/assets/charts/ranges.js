// The ranges of a chart's axes.

import { extentOf, padded } from "../plot/scale.js";

/** @typedef {import("./curves.js").Chart} Chart */

// With more curves, the faint unsmoothed ones would only be a haze.
export const MOST_WITH_RAW = 60;
const SAMPLED_VALUES = 4000;

/** @param {Chart} chart @returns {import("../plot/axes.js").Axis} */
export function xAxisOf({ curves, x, logx, zoom }) {
  const unit = x === "step" ? "count" : x === "time" ? "duration" : x === "wall" ? "clock" : "number";
  const [low, high] = extentOf(curves.flatMap((curve) => extentOf(curve.x, logx)));
  /** @type {Interval} */
  const range = low === high && !logx ? padded([low - 1, high + 1], 0) : padded([low, high], 0, logx);
  return { range: zoom ?? range, log: logx, unit, title: x.startsWith("tag:") ? x.slice(4) : undefined };
}

/**
 * The values in the x range. Where a zoom holds no point of a curve, those on either side stand in.
 * @param {Chart} chart
 */
function valuesInView({ curves, zoom }) {
  return curves.flatMap(({ x, y, value, low, high }) => {
    const raw = y !== value && curves.length <= MOST_WITH_RAW ? value : undefined;
    const columns = [y, raw, low, high].filter((column) => column !== undefined);
    if (!zoom) return columns;
    /** @param {number} at */
    const isInside = (at) => zoom[0] <= x[at] && x[at] <= zoom[1];
    /** @param {number} at */
    const isBeside = (at) => (x[at] < zoom[0] && x[at + 1] > zoom[1]) || (x[at - 1] < zoom[0] && x[at] > zoom[1]);
    return columns.map((column) => column.filter((_, at) => isInside(at) || isBeside(at)));
  });
}

/**
 * The range without values that lie far outside the middle nine tenths.
 * @param {Numbers[]} columns
 * @param {boolean} log
 * @returns {Interval}
 */
function withoutOutliers(columns, log) {
  const stride = Math.ceil(columns.reduce((total, { length }) => total + length, 0) / SAMPLED_VALUES);
  const [forward, back] = log ? [Math.log, Math.exp] : [Number, Number];
  const sample = columns.flatMap((column, number) => [...column.filter((_, at) => (at + number) % stride === 0)]);
  const sorted = Float64Array.from(sample, forward).filter(Number.isFinite).sort();
  const cut = Math.min(Math.ceil(sorted.length / 20), Math.floor(sorted.length / 4));
  const [low, high] = [sorted[cut], sorted[sorted.length - 1 - cut]];
  const reach = (high - low) / 2 + Math.abs(high) * 1e-9;
  const [least, most] = [back(low - reach), back(high + reach)];
  return extentOf(
    columns.flatMap((column) =>
      extentOf(
        column.filter((value) => least <= value && value <= most),
        log,
      ),
    ),
  );
}

/** @param {Chart} chart @param {boolean} log @param {boolean} trim @returns {Interval} */
export function yRangeOf(chart, log, trim) {
  const columns = valuesInView(chart);
  return padded(
    trim ? withoutOutliers(columns, log) : extentOf(columns.flatMap((column) => extentOf(column, log))),
    0.05,
    log,
  );
}
