// The grid and the labels around a picture.

import { ink } from "../base/theme.js";
import { fitted, textWidth } from "./pens.js";
import { scaleOf, ticksOf } from "./scale.js";

/** @typedef {import("./pens.js").Box} Box */
/** @typedef {import("./scale.js").Axis & { title?: string, ticks?: import("./scale.js").Tick[] }} Axis */
/**
 * @typedef {Box & { x: import("./scale.js").Scale, y: import("./scale.js").Scale }} Field The space inside the axes.
 */

/** @param {import("./pens.js").Pen} pen @param {Box} box @param {Axis} xAxis @param {Axis} yAxis @returns {Field} */
export function drawAxes(pen, box, xAxis, yAxis) {
  const [color, grid] = [ink("soft"), { color: ink("grid") }];
  const [top, bottom, right] = [box.top + (yAxis.title ? 22 : 8), box.bottom - (xAxis.title ? 38 : 22), box.right - 8];
  const yTicks = yAxis.ticks ?? ticksOf(yAxis, Math.max(3, (bottom - top) / 30));
  const left = box.left + Math.max(24, ...yTicks.map(({ text }) => Math.ceil(textWidth(text)))) + 9;
  const [x, y] = [scaleOf(xAxis, left, right), scaleOf(yAxis, bottom, top)];

  for (const { value, text } of yTicks) {
    const level = Math.round(y.at(value) - 0.5) + 0.5;
    pen.line([left, level, right, level], grid);
    pen.text(text, left - 7, level, { color, align: "right" });
  }
  let free = -Infinity;
  for (const tick of xAxis.ticks ?? ticksOf(xAxis, Math.max(3, (right - left) / (xAxis.unit === "clock" ? 75 : 55)))) {
    const [place, text] = [Math.round(x.at(tick.value) - 0.5) + 0.5, fitted(tick.text, 110)];
    const half = textWidth(text) / 2;
    const middle = Math.min(place, box.right - half);
    pen.line([place, top, place, bottom], grid);
    if (middle - half < free) continue;
    pen.text(text, middle, bottom + 13, { color, align: "center" });
    free = middle + half + 8;
  }
  pen.line([left, bottom + 0.5, right, bottom + 0.5], { color: ink("edge") });
  if (xAxis.title)
    pen.text(fitted(xAxis.title, right - left), (left + right) / 2, bottom + 30, { color, align: "center" });
  if (yAxis.title) pen.text(fitted(yAxis.title, right - left), box.left, box.top + 7, { color });
  return { left, top, right, bottom, x, y };
}

/**
 * A vertical line across the field.
 * @param {import("./pens.js").Pen} pen
 * @param {Box} field
 * @param {number} place
 */
export function drawCursor(pen, { left, top, right, bottom }, place) {
  if (left - 1 <= place && place <= right + 1)
    pen.line([place, top, place, bottom], { color: ink("soft"), alpha: 0.8, dash: [3, 3] });
}

/**
 * A dot with a rim, for the point that the pointer reads.
 * @param {import("./pens.js").Pen} pen
 * @param {number} x
 * @param {number} y
 * @param {string} color
 */
export function drawMarker(pen, x, y, color) {
  pen.dot(x, y, 5, ink("card"));
  pen.dot(x, y, 3.5, color);
}

/** @param {import("./pens.js").Pen} pen @param {Box} box @param {string} text */
export function drawMessage(pen, { left, top, right, bottom }, text) {
  pen.text(text, (left + right) / 2, (top + bottom) / 2, { color: ink("soft"), align: "center", size: 13 });
}
