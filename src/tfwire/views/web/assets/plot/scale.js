// From values to pixels, and the round values to label an axis with.

import { byteUnit, formatClock, formatCount, formatDuration, spelled } from "../base/format.js";

/** @typedef {"number" | "count" | "duration" | "clock" | "bytes"} Unit */
/** @typedef {{ range: Interval, log?: boolean, unit?: Unit }} Axis */
/** @typedef {{ value: number, text: string }} Tick */

/**
 * Values that a log scale cannot place become NaN.
 * @param {Axis} axis
 * @param {number} from
 * @param {number} to
 */
export function scaleOf({ range, log }, from, to) {
  // Halving keeps the difference of the largest doubles finite.
  const forward = log
    ? (/** @type {number} */ value) => (value > 0 ? Math.log(value) : NaN)
    : (/** @type {number} */ value) => value / 2;
  const [low, high] = range.map(forward);
  return {
    range,
    at: (/** @type {number} */ value) => from + ((forward(value) - low) / (high - low)) * (to - from),
    valueAt(/** @type {number} */ pixel) {
      const place = low + ((pixel - from) / (to - from)) * (high - low);
      return log ? Math.exp(place) : place * 2;
    },
  };
}
/** @typedef {ReturnType<typeof scaleOf>} Scale */

/**
 * The lowest and highest of the finite values; of none, an inverted range.
 * @param {Iterable<number>} values
 * @returns {Interval}
 */
export function extentOf(values, positive = false) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (!Number.isFinite(value) || (positive && value <= 0)) continue;
    if (value < low) low = value;
    if (value > high) high = value;
  }
  return [low, high];
}

/**
 * A range with a margin, and with some width even if it had none.
 * @param {Interval} range
 * @param {number} share
 * @returns {Interval}
 */
export function padded([low, high], share, log = false) {
  if (!(low <= high)) return log ? [1, 10] : [0, 1];
  const isFlat = high - low <= Math.abs(high) * 1e-14;
  if (log) {
    const factor = isFlat ? 2 : Math.exp((Math.log(high) - Math.log(low)) * share);
    return [low / factor || low, Math.min(high * factor, Number.MAX_VALUE)];
  }
  const margin = isFlat ? Math.abs(low) / 10 || 1 : high * share - low * share;
  return [Math.max(low - margin, -Number.MAX_VALUE), Math.min(high + margin, Number.MAX_VALUE)];
}

/** The least of 1, 2 and 5 times a power of ten that is not below this. @param {number} least */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {Interval} range @param {number} step */
function multiples([low, high], step, offset = 0) {
  const first = Math.ceil((low - offset) / step);
  const length = Math.min(50, Math.floor((high - offset) / step + 1e-9) - first + 1);
  return Array.from({ length }, (_, at) => Number(((first + at) * step + offset).toPrecision(15)));
}

/**
 * @param {number[]} values
 * @param {number} step The distance between them, or 0 if it is not even.
 * @returns {Tick[]}
 */
function numberTicks(values, step) {
  return values.map((value) => {
    const size = step ? Math.max(...values.map(Math.abs)) : value;
    if (!value) return { value, text: "0" };
    if (size >= 1e15 || size < 1e-3) return { value, text: value.toExponential().replace("+", "") };
    if (size < 1e4)
      return {
        value,
        text: step && step < 1 ? value.toFixed(Math.min(20, Math.ceil(-Math.log10(step) - 1e-9))) : spelled(value),
      };
    const power = Math.floor(Math.log10(size) / 3);
    const short = Number((value / 1000 ** power).toPrecision(15));
    const isFine = step && step < 1000 ** power / 100;
    return { value, text: isFine ? (step < 1 ? spelled(value) : formatCount(value)) : short + " kMBT"[power] };
  });
}

/**
 * Nothing if the range is too narrow for powers of ten.
 * @param {Interval} range
 * @param {number} count
 */
function logValues([low, high], count) {
  const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
  const decades = Math.log10(high) - Math.log10(low);
  const factors = decades * 3 <= count * 1.2 ? [1, 2, 5] : decades * 2 <= count ? [1, 3] : [1];
  const values = multiples([first, last], Math.ceil(decades / count))
    .flatMap((power) => factors.map((factor) => Number(`${factor}e${power}`)))
    .filter((value) => low <= value && value <= high);
  return values.length > 2 || decades > 1 ? values : null;
}

const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400];

/**
 * At most about `count` ticks.
 * @param {Axis} axis
 * @param {number} count
 * @returns {Tick[]}
 */
export function ticksOf({ range, log, unit }, count) {
  const least = range[1] / count - range[0] / count;
  const powers = log && logValues(range, count);
  if (unit === "duration" || unit === "clock") {
    const step =
      least < 1 ? roundStep(least) : (TIME_STEPS.find((one) => one >= least) ?? 86400 * roundStep(least / 86400));
    if (unit === "duration")
      return (powers || multiples(range, step)).map((value) => ({ value, text: value ? formatDuration(value) : "0" }));
    const midnight = new Date(range[0] * 1000).getTimezoneOffset() * 60;
    return multiples(range, Math.max(1, step), midnight).map((value) => {
      const isDay = (value - midnight) % 86400 === 0;
      return { value, text: formatClock(value, isDay, !isDay, step < 60) };
    });
  }
  if (unit === "bytes") {
    const [name, length] = byteUnit(range[1]);
    return multiples(range, roundStep(least / length) * length).map((value) => ({
      value,
      text: `${Number((value / length).toPrecision(6))} ${name}`,
    }));
  }
  const step = roundStep(Math.max(unit === "count" ? 1 : 0, least));
  return powers ? numberTicks(powers, 0) : numberTicks(multiples(range, step), step);
}
