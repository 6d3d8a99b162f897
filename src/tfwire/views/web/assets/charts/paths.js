// From a curve's values to the paths that a pen draws.

/** @typedef {import("./curves.js").Curve} Curve */
/** @typedef {import("../plot/axes.js").Field} Field */

// Canvases drop lines to places that are too far away.
export const FAR = 1e6;
/** @param {number} pixel */
export const near = (pixel) => Math.max(-FAR, Math.min(FAR, pixel));

/**
 * A line through these values, which breaks at NaN and at restarts. `lone` has the points that no line touches, and
 * `travel` is how far the pen moves up and down.
 * @param {Curve} curve
 * @param {Numbers} values
 * @param {Field} field
 */
export function pathOf({ x, breaks }, values, field) {
  const [path, lone] = /** @type {number[][]} */ ([[], []]);
  let [joined, travel, lastX, lastY] = [0, 0, NaN, NaN];
  const lift = () => {
    if (joined === 1) lone.push(lastX, lastY);
    if (joined) path.push(NaN, NaN);
    joined = 0;
  };
  for (let at = 0; at < x.length; at++) {
    const across = field.x.at(x[at]);
    const up = field.y.at(values[at]);
    const isPlaced = Number.isFinite(across + up);
    if (!isPlaced || (breaks.size && breaks.has(at))) lift();
    if (!isPlaced || (joined && Math.abs(across - lastX) + Math.abs(up - lastY) < 0.7)) continue;
    if (joined++) travel += Math.abs(near(up) - lastY);
    lastX = near(across);
    lastY = near(up);
    path.push(lastX, lastY);
  }
  lift();
  return { path, lone, travel };
}

/**
 * A path with several points in each column of pixels as one upright stroke for each column. That looks the same as
 * the zigzag, and is painted in a sixth of the time.
 * @param {number[]} path
 */
export function asColumns(path) {
  const strokes = [];
  let [column, top, bottom] = [NaN, NaN, NaN];
  for (let at = 0; at < path.length; at += 2) {
    const next = Math.floor(path[at]);
    const [before, y] = [path[at - 1], path[at + 1]];
    if (next !== column) {
      if (!Number.isNaN(column)) strokes.push(column + 0.5, top - 0.7, column + 0.5, bottom + 0.7, NaN, NaN);
      const gap = Math.abs(next - column);
      if (gap > 1) strokes.push(column + 0.5, before, next + 0.5, y, NaN, NaN);
      column = next;
      top = bottom = gap === 1 ? before : y;
    }
    top = Math.min(top, y);
    bottom = Math.max(bottom, y);
  }
  return strokes;
}
