// Reading values off a chart: the cursor that all charts share, and the table beside the pointer.

import { h, named } from "../base/dom.js";
import { formatClock, formatCount, formatDuration, formatExact, formatNumber, plural } from "../base/format.js";
import { ink } from "../base/theme.js";
import { hideTip, showTip } from "../base/tip.js";
import { drawCursor, drawMarker } from "../plot/axes.js";
import { outline, widened } from "../plot/pens.js";
import { nearest } from "../plot/plot.js";
import { pointAt, pointer } from "../runs/pointer.js";
import { drawStressed } from "./picture.js";

/** @typedef {import("./curves.js").Chart} Chart */
/** @typedef {import("../plot/axes.js").Field} Field */
/** @typedef {{ curve: import("./curves.js").Curve, at: number }} Reading A logged point of a curve. */

const MOST_ROWS = 12;
const SAME_PIXELS = 1.5;

/**
 * Each curve's point that is nearest to a place on the x axis.
 * @param {Chart} chart
 * @param {number} place
 * @returns {Reading[]}
 */
const readingsAt = ({ curves }, place) =>
  curves.map((curve) => ({ curve, at: nearest(curve.x, (x) => x - place) })).filter(({ at }) => at >= 0);

/**
 * How far a point is from the pointer, by its logged or its smoothed value.
 * @param {Field} field
 * @param {Point} place
 * @param {Reading} reading
 */
function distanceOf(field, place, { curve, at }) {
  const levels = Number.isFinite(curve.value[at]) ? [curve.y[at], curve.value[at]].map(field.y.at) : [field.top];
  const gaps = levels.filter(Number.isFinite).map((level) => Math.abs(level - place.y));
  return Math.hypot(field.x.at(curve.x[at]) - place.x, Math.min(field.bottom - field.top, ...gaps));
}

/**
 * The point that the pointer means. Among a curve's points within a pixel or two it goes by the pointer's height, so
 * that a spike can be read without zooming in, and so can both values of a step that was logged twice.
 * @param {Chart} chart
 * @param {Field} field
 * @param {Point} place
 * @returns {Reading | undefined}
 */
function pointedAt(chart, field, place) {
  const candidates = readingsAt(chart, field.x.valueAt(place.x)).flatMap(({ curve, at: closest }) => {
    const middle = field.x.at(curve.x[closest]);
    const [low, high] = [middle - SAME_PIXELS, middle + SAME_PIXELS].map(field.x.valueAt);
    /** @type {Reading[]} */
    const close = [];
    curve.x.forEach((x, at) => {
      if (at === closest || (low <= x && x <= high)) close.push({ curve, at });
    });
    return close;
  });
  return candidates[nearest(candidates, (reading) => distanceOf(field, place, reading))];
}

/** @param {Chart} chart @param {Reading} reading */
function cellsOf({ x, thinned, curves }, { curve, at }) {
  const { value, smoothed, low, high, count, step, wall } = curve;
  /** @type {[string, Child][]} */
  const cells = [["", named(curve)]];
  if (count) cells.push(["mean", h("b", thinned && "≈ ", formatNumber(value[at]))]);
  else cells.push(["value", h("b", formatExact(value[at]))]);
  // A thinned curve is smoothed a stretch at a time, so it has no smoothed value of one step.
  if (!thinned && curves.some((one) => one.smoothed)) cells.push(["smoothed", smoothed && formatNumber(smoothed[at])]);
  if (low && high && count) {
    cells.push(
      ["band", count[at] > 1 && `${formatNumber(low[at], 4)} – ${formatNumber(high[at], 4)}`],
      ["n", count[at] < (curve.owner.n ?? 0) ? `${count[at]} of ${curve.owner.n}` : count[at]],
    );
  }
  cells.push(["step", formatCount(step[at])]);
  if (x === "time") cells.push(["time", formatDuration(curve.x[at] >= 60 ? Math.round(curve.x[at]) : curve.x[at])]);
  else if (x.startsWith("tag:")) cells.push([x.slice(4), formatNumber(curve.x[at])]);
  else if (x === "wall") cells.push(["time", formatClock(wall?.[at] ?? curve.x[at])]);
  return cells;
}

/**
 * @param {HTMLElement} element
 * @param {Chart} chart
 * @param {Field} field
 * @returns {import("../plot/plot.js").Painted}
 */
export function reader(element, chart, field) {
  /** What the table shows, while the pointer is over this chart. @type {Reading[] | null} */
  let listed = null;
  /** The line under the pointer, where there are too many to follow it by eye. @type {Reading["curve"] | null} */
  let picked = null;
  /** @param {Reading} reading */
  const placeOf = ({ curve, at }) => ({ x: field.x.at(curve.x[at]), y: field.y.at(curve.y[at]) });

  /** @param {Point | null} place */
  function point(place) {
    if (!place) {
      listed = picked = null;
      return pointAt({ x: null });
    }
    const across = Math.max(field.left, Math.min(field.right, place.x));
    const inside = { x: across, y: place.y };
    const closest = pointedAt(chart, field, inside);
    if (!closest) return hideTip();
    const all = readingsAt(chart, closest.curve.x[closest.at]).map((reading) =>
      reading.curve === closest.curve ? closest : reading,
    );
    all.sort((a, b) => distanceOf(field, inside, a) - distanceOf(field, inside, b));
    listed = all.slice(0, MOST_ROWS).sort((a, b) => b.curve.y[b.at] - a.curve.y[a.at] || 0);
    picked = all.length > MOST_ROWS ? closest.curve : null;
    const wall = chart.x === "wall" ? undefined : closest.curve.wall?.[closest.at];
    const others = all.length > MOST_ROWS && `${plural(all.length - MOST_ROWS, "more line")} further from the pointer`;
    showTip(
      element,
      { x: across, y: place.y },
      {
        header: cellsOf(chart, closest).map(([heading]) => heading),
        rows: listed.map((reading) => cellsOf(chart, reading).map(([, cell]) => cell)),
        strong: listed.length > 1 ? listed.indexOf(closest) : undefined,
        footer: [wall && formatClock(wall), others].filter(Boolean).join(" · "),
      },
    );
    pointAt({ x: closest.curve.x[closest.at] });
  }

  /** @param {import("../plot/pens.js").Pen} pen */
  function overlay(pen) {
    const stressed = picked ? [picked] : chart.curves.filter(({ owner }) => owner.name === pointer.owner);
    if (picked || (pointer.owner !== null && chart.curves.length > stressed.length)) {
      pen.area(outline(widened(field, 3)), ink("card"), picked ? 0.55 : 0.78);
      pen.within(widened(field, 3), () => {
        for (const curve of stressed) drawStressed(pen, curve, field);
      });
    }
    if (pointer.x === null) return;
    const across = field.x.at(pointer.x);
    drawCursor(pen, field, across);
    const readings = listed ?? (chart.curves.length <= MOST_ROWS ? readingsAt(chart, pointer.x) : []);
    pen.within(widened(field, 5), () => {
      for (const reading of readings) drawMarker(pen, placeOf(reading).x, placeOf(reading).y, reading.curve.color);
    });
  }

  return { point, overlay };
}
