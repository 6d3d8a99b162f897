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

/**
 * Each curve's point at a place on the x axis. Of several points within a pixel or two, the one nearest to the
 * pointer's height is taken, so that a spike can be read without zooming in.
 * @param {Chart} chart @param {Field} field @param {number} across @param {number} [height]
 * @returns {Reading[]}
 */
export function readingsAt({ curves }, field, across, height) {
  return curves.flatMap((curve) => {
    const target = field.x.valueAt(across);
    let at = nearest(curve.x, (x) => x - target);
    if (at < 0) return [];
    if (height !== undefined) {
      const middle = field.x.at(curve.x[at]);
      const close = Array.from({ length: 17 }, (_, offset) => at + offset - 8).filter(
        (row) => Math.abs(field.x.at(curve.x[row]) - middle) < 1.5,
      );
      /** @param {number} row */
      const level = (row) => (Number.isFinite(curve.value[row]) ? field.y.at(curve.value[row]) : field.top);
      at = close[nearest(close, (row) => Math.abs(level(row) - height) + (row === at ? 0 : 1))] ?? at;
    }
    return [{ curve, at }];
  });
}

/** @param {Chart} chart @param {Reading} reading */
function cellsOf({ x, thinned }, { curve, at }) {
  const { value, smoothed, low, high, count, step, wall } = curve;
  /** @type {[string, Child][]} */
  const cells = [["", named(curve)]];
  if (count) cells.push(["mean", h("b", thinned && "≈ ", formatNumber(value[at]))]);
  else cells.push(["value", h("b", formatExact(value[at]))]);
  // A thinned curve is smoothed a stretch at a time, so it has no smoothed value of one step.
  if (smoothed && !thinned) cells.push(["smoothed", formatNumber(smoothed[at])]);
  if (low && high && count) {
    cells.push(
      ["band", count[at] > 1 && `${formatNumber(low[at], 4)} – ${formatNumber(high[at], 4)}`],
      ["n", count[at]],
    );
  }
  cells.push(["step", formatCount(step[at])]);
  if (x === "time") cells.push(["time", formatDuration(curve.x[at] >= 60 ? Math.round(curve.x[at]) : curve.x[at])]);
  else if (x.startsWith("tag:")) cells.push([x.slice(4), formatNumber(curve.x[at])]);
  else if (x === "wall") cells.push(["time", formatClock(wall?.[at] ?? curve.x[at])]);
  return cells;
}

/** @param {HTMLElement} element @param {Chart} chart @param {Field} field @returns {import("../plot/plot.js").Painted} */
export function reader(element, chart, field) {
  /** What the table shows, while the pointer is over this chart. @type {Reading[] | null} */
  let listed = null;
  /** @param {Reading} reading */
  const placeOf = ({ curve, at }) => ({ x: field.x.at(curve.x[at]), y: field.y.at(curve.y[at]) });

  /** @param {Point | null} place */
  function point(place) {
    if (!place) {
      listed = null;
      return pointAt({ x: null });
    }
    const across = Math.max(field.left, Math.min(field.right, place.x));
    /** @param {Reading} reading */
    const distance = (reading) => {
      const { x, y } = placeOf(reading);
      const value = reading.curve.value[reading.at];
      const levels = Number.isFinite(value) ? [y, field.y.at(value)].filter(Number.isFinite) : [field.top];
      return Math.hypot(x - across, Math.min(1e5, ...levels.map((level) => Math.abs(level - place.y))));
    };
    const all = readingsAt(chart, field, across, place.y).map((reading) => ({
      ...reading,
      distance: distance(reading),
    }));
    const closest = all.sort((a, b) => a.distance - b.distance)[0];
    if (!closest) return hideTip();
    listed = all.slice(0, MOST_ROWS).sort((a, b) => b.curve.y[b.at] - a.curve.y[a.at] || 0);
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
    const stressed = chart.curves.filter(({ owner }) => owner.name === pointer.owner);
    if (pointer.owner !== null && chart.curves.length > stressed.length) {
      pen.area(outline(widened(field, 3)), ink("card"), 0.78);
      pen.within(widened(field, 3), () => {
        for (const curve of stressed) drawStressed(pen, curve, field);
      });
    }
    if (pointer.x === null) return;
    const across = field.x.at(pointer.x);
    drawCursor(pen, field, across);
    const readings = listed ?? (chart.curves.length <= MOST_ROWS ? readingsAt(chart, field, across) : []);
    pen.within(widened(field, 5), () => {
      for (const reading of readings) drawMarker(pen, placeOf(reading).x, placeOf(reading).y, reading.curve.color);
    });
  }

  return { point, overlay };
}
