// Each run's last, lowest and highest value of a tag, for the table and the filter. They are fetched when first needed.

import { update } from "../base/updates.js";
import { askFigures } from "./batches.js";
import { stampOf } from "./store.js";

/** @typedef {Map<number, Record<Statistic | "step" | "wall", number>>} FiguresByRun */
/** @type {Map<string, { stamp: number, isBusy: boolean, byRun?: FiguresByRun }>} */
const held = new Map();
let timer = 0;

/** @param {Figures} figures @returns {FiguresByRun} */
const byRunOf = ({ runs, last, min, max, step, wall }) =>
  new Map(
    Array.from(runs, (id, at) => [id, { last: last[at], min: min[at], max: max[at], step: step[at], wall: wall[at] }]),
  );

/** The newest figures that have arrived, if any have. The page is updated when newer ones do. @param {string} tag */
export function figuresOf(tag) {
  const own = held.get(tag) ?? { stamp: -1, isBusy: false };
  held.set(tag, own);
  if (!own.isBusy && own.stamp !== stampOf([tag])) {
    Object.assign(own, { stamp: stampOf([tag]), isBusy: true });
    // After a failure the old figures stay; the page says that it is not current, and asks again when it reconnects.
    askFigures(tag)
      .then(byRunOf)
      .catch(() => own.byRun)
      .then((byRun) => {
        Object.assign(own, { byRun, isBusy: false });
        clearTimeout(timer);
        timer = setTimeout(update);
      });
  }
  return own.byRun;
}
