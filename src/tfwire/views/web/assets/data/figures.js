// Each run's last, lowest and highest value of a tag, for the table and the filter. They are fetched when first needed.

import { updateSoon } from "../base/updates.js";
import { askFigures } from "./batches.js";
import { stampOf } from "./store.js";

/** @typedef {Map<number, Record<Statistic | "wall", number>>} FiguresByRun */
/** @typedef {{ alone: FiguresByRun, joined: FiguresByRun, best: TagFigures["best"] }} Known */
/** @type {Map<string, { stamp: number, isBusy: boolean, known?: Known }>} */
const held = new Map();

/** @param {Figures} figures @returns {FiguresByRun} */
const byRun = ({ runs, last, min, max, wall }) =>
  new Map(Array.from(runs, (id, at) => [id, { last: last[at], min: min[at], max: max[at], wall: wall[at] }]));

/** The newest figures that have arrived, if any have. The page is updated when newer ones do. @param {string} tag */
export function figuresOf(tag) {
  const own = held.get(tag) ?? { stamp: -1, isBusy: false };
  held.set(tag, own);
  if (!own.isBusy && own.stamp !== stampOf([tag])) {
    Object.assign(own, { stamp: stampOf([tag]), isBusy: true });
    askFigures(tag)
      .then((figures) => ({ alone: byRun(figures), joined: byRun(figures.joined ?? figures), best: figures.best }))
      // After a failure the old figures stay. The page says that it is not current, and asks again when it reconnects.
      .catch(() => own.known)
      .then((known) => {
        Object.assign(own, { known, isBusy: false });
        updateSoon();
      });
  }
  return own.known;
}
