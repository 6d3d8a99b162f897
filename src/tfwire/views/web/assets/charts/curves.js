// Asking for a chart's curves, and taking the answers apart.

import { view } from "../base/view.js";
import { askCurves } from "../data/batches.js";
import { colorAt } from "../runs/colors.js";
import { grouping, owners } from "../runs/runs.js";

/**
 * @typedef {object} CurveExtras
 * @property {string} tag
 * @property {import("../runs/runs.js").Owner} owner
 * @property {string} name What a legend calls it.
 * @property {string} color
 * @property {number[]} dash
 * @property {Numbers} x
 * @property {Numbers} y What the line follows: the smoothed values if there are any.
 * @property {Set<number>} breaks
 * @typedef {Points & CurveExtras} Curve
 */
/**
 * The curves of a chart, with the settings that they were fetched for.
 * @typedef {object} Chart
 * @property {string[]} tags
 * @property {Curve[]} curves
 * @property {number} logged
 * @property {boolean} thinned
 * @property {string} x
 * @property {boolean} logx
 * @property {Interval | null} zoom
 */

export const DASHES = [[], [7, 4], [2, 3], [10, 3, 2, 3]];
const COLUMNS = /** @type {const} */ (["step", "value", "x", "wall", "smoothed", "low", "high", "count"]);
// A chart's curves share this many columns of pixels, which bounds the work of drawing thousands of runs.
const SHARED_COLUMNS = 16_000;
const FEWEST_COLUMNS = 8;

// Until the user chooses, curves are smoothed as TensorBoard does, except short ones, which it would only make lag.
export const USUAL_WEIGHT = 0.6;
const SHORT_CURVE = 50;

/** @param {number} width @param {number} tags */
export const columnsFor = (width, tags) =>
  Math.round(Math.max(FEWEST_COLUMNS, Math.min(width, SHARED_COLUMNS / (owners().length * tags))));

/** The settings of the view that change the answer. */
export const curveSettings = () => ({
  x: view.x.startsWith("tag:") ? { tag: view.x.slice(4) } : view.x,
  range: view.zoom && !(view.logx && view.zoom[0] <= 0) ? view.zoom : null,
  logx: view.logx,
  smooth: view.smooth ?? USUAL_WEIGHT,
  latest: view.latest,
  band: view.band,
});

/**
 * @param {CurvesAnswer} answer
 * @param {(owner: number) => Omit<CurveExtras, "x" | "y" | "breaks">} looks
 * @returns {Curve[]}
 */
function split(answer, looks) {
  const breaks = answer.breaks.toSorted();
  let [end, nextBreak] = [0, 0];
  return Array.from(answer.owners, (owner, at) => {
    const start = end;
    end += answer.sizes[at];
    const points = /** @type {Points} */ ({});
    for (const name of COLUMNS) if (answer[name]) points[name] = answer[name].subarray(start, end);
    const own = new Set();
    while (breaks[nextBreak] < end) own.add(breaks[nextBreak++] - start);
    return { ...points, ...looks(owner), x: points.x ?? points.step, y: points.smoothed ?? points.value, breaks: own };
  });
}

/** @param {CurvesQuestion} question */
async function askSmoothedIfLong(question) {
  const answer = await askCurves(question);
  const runs = answer.owners?.reduce((count, owner) => count + (question.groups?.[owner].length ?? 1), 0);
  if (!(answer.logged <= SHORT_CURVE * runs)) return answer;
  // A group's band is of the smoothed values, so it must be asked for again.
  return question.groups ? askCurves({ ...question, smooth: 0 }) : { ...answer, smoothed: undefined };
}

/** @param {string[]} tags @param {number | null} columns Null asks for every point. @returns {Promise<Chart>} */
export async function fetchChart(tags, columns) {
  const [lines, settings, x] = [owners(), curveSettings(), view.x];
  const ids = lines.map(({ runs }) => runs.map(({ id }) => id));
  const who = grouping() ? { groups: ids } : { runs: ids.flat() };
  const places = new Map(ids.map(([id], place) => [who.groups ? place : id, place]));
  const ask = view.smooth === null ? askSmoothedIfLong : askCurves;
  const answers = await Promise.all(tags.map((tag) => ask({ tag, ...who, ...settings, columns })));
  const failed = answers.find(({ error }) => error);
  if (failed) throw new Error(failed.error);

  const curves = answers.flatMap((answer, at) => {
    const tag = tags[at];
    // Colours tell runs apart and dashes tell tags apart, unless there is one run only.
    const byTag = lines.length === 1 && tags.length > 1;
    return split(answer, (number) => {
      const owner = lines[places.get(number) ?? 0];
      const name = byTag ? tag : tags.length > 1 ? `${owner.short} · ${tag}` : owner.short;
      return {
        tag,
        owner,
        name,
        color: byTag ? colorAt(at) : owner.color,
        dash: DASHES[byTag ? 0 : at % DASHES.length],
      };
    });
  });
  const logged = answers.reduce((total, answer) => total + answer.logged, 0);
  return {
    tags,
    curves,
    logged,
    thinned: answers.some(({ thinned }) => thinned),
    x,
    logx: settings.logx,
    zoom: settings.range,
  };
}
