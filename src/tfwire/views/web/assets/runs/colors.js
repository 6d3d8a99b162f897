// The colours of runs and groups.

import { store } from "../data/store.js";

// Closer colours, on the scale of `distance`, are hard to tell apart as thin lines.
const TOO_CLOSE = 95;

/** @param {number[]} channels */
const hexOf = (channels) => `#${channels.map((value) => Math.round(value).toString(16).padStart(2, "0")).join("")}`;
/** @param {string} color */
const channelsOf = (color) => [1, 3, 5].map((at) => Number.parseInt(color.slice(at, at + 2), 16));

export const GREY = "#7c8ba1";

/** Past the palette, each hue falls in the widest gap between those before it. @param {number} index */
export function colorAt(index) {
  const { palette } = store.catalogue;
  if (index < palette.length) return palette[index];
  const [red, green, blue] = [0, 1, 2].map((third) => 80 * Math.cos(2 * Math.PI * (index * 0.381966 - third / 3)));
  // Green looks far lighter than blue of the same strength.
  const middle = [122, 138, 152][index % 3] - 0.6 * (0.3 * red + 0.59 * green + 0.11 * blue);
  return hexOf([red, green, blue].map((value) => Math.min(255, middle + value)));
}

/** @param {string} first @param {string} second */
function distance(first, second) {
  const [a, b] = [channelsOf(first), channelsOf(second)];
  return Math.hypot(...[1.5, 2, 1.5].map((weight, at) => weight * (a[at] - b[at])));
}

/**
 * The colours of the lines that are shown. Each keeps its own unless there are few lines and it is too like an earlier
 * one; then it borrows the palette's most distant colour.
 * @param {number[]} indexes
 */
export function distinctColors(indexes) {
  const { palette } = store.catalogue;
  const colors = indexes.map(colorAt);
  if (colors.length > palette.length) return colors;
  const settled = colors.filter((_, at) => indexes[at] < palette.length);
  /** @param {string} color */
  const clearance = (color) => Math.min(...settled.map((other) => distance(color, other)));
  return colors.map((own, at) => {
    if (indexes[at] < palette.length) return own;
    const color = clearance(own) > TOO_CLOSE ? own : palette.reduce((a, b) => (clearance(b) > clearance(a) ? b : a));
    settled.push(color);
    return color;
  });
}

const RAMP = ["#6d4fd1", "#2f7de1", "#14a9b8", "#4cbb5f", "#e9b10c"].map(channelsOf);

/** A colour for a share from 0 to 1, on a ramp that reads in both themes. @param {number} share */
export function rampColor(share) {
  const place = Math.min(0.9999, Math.max(0, share)) * (RAMP.length - 1);
  const [from, to] = RAMP.slice(Math.floor(place));
  return hexOf(from.map((value, at) => value + (to[at] - value) * (place % 1)));
}
