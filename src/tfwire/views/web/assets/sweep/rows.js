// The rows and columns that the table of runs and the pictures of a sweep share.

import { formatHparam } from "../base/format.js";
import { matcher } from "../base/names.js";
import { memo } from "../base/updates.js";
import { entry, view } from "../base/view.js";
import { figuresOf } from "../data/figures.js";
import { runsWith, store, tagsOf } from "../data/store.js";
import { chosenRuns, differing, grouping, listedRuns, namedRun, owners } from "../runs/runs.js";

/** @typedef {import("../runs/runs.js").Run} Run */
/** @typedef {{ name: string, short: string, runs: Run[], n?: number }} Row A run, or a group of the chosen runs. */
/** @typedef {{ mean: number, deviation: number, count: number }} Summary */
/**
 * A hyperparameter or a tag's statistic. The id tells them apart where they have the same name.
 * @typedef {object} Variable
 * @property {string} id
 * @property {string} name
 * @property {boolean} number
 * @property {(row: Row) => Hparam | undefined} value
 * @property {Statistic} [statistic]
 * @property {(row: Row) => Summary | null} [summary]
 */

const FIRST_COLUMNS = 6;

/** The tags of the listed runs, with those first that runs are usually compared by. */
const usualTags = memo(
  () => [listedRuns()],
  () => {
    const ids = new Set(listedRuns().map(({ id }) => id));
    const sets = new Set(store.catalogue.sets.filter((set) => set.some((id) => ids.has(id))));
    return [...new Set([...store.catalogue.usual, ...tagsOf("scalars")])].filter((tag) =>
      sets.has(runsWith("scalars", tag) ?? []),
    );
  },
);

export const tableTags = memo(
  () => [usualTags(), view.columns, view.tags],
  () => {
    if (view.tags)
      return usualTags()
        .filter(matcher(view.tags))
        .slice(0, 4 * FIRST_COLUMNS);
    return view.columns?.filter((tag) => runsWith("scalars", tag)) ?? usualTags().slice(0, FIRST_COLUMNS);
  },
);

/**
 * Over a row's trials. A trial that was resumed in another folder counts once.
 * @param {Row} row
 * @param {string} tag
 * @param {Statistic} statistic
 */
function summaryOf({ runs, n }, tag, statistic) {
  const byRun = figuresOf(tag)?.[n ? "joined" : "alone"];
  const trials = Map.groupBy(
    runs.filter(({ id }) => byRun?.has(id)),
    ({ trial }) => trial,
  );
  const all = Array.from(trials.values(), (own) => {
    const parts = own.flatMap(({ id }) => byRun?.get(id) ?? []).sort((a, b) => b.wall - a.wall);
    return statistic === "last" ? parts[0].last : Math[statistic](...parts.map((part) => part[statistic]));
  });
  // As in `tfwire compare`, a trial without a finite value is left out of the mean, and the count shows that.
  const values = all.filter(Number.isFinite);
  const count = values.length;
  const mean = values.reduce((total, value) => total + value, 0) / count;
  const deviation = Math.sqrt(values.reduce((total, value) => total + (value - mean) ** 2, 0) / (count - 1));
  if (!count) return all.length ? { mean: all[0], deviation: NaN, count } : null;
  return { mean, deviation, count };
}

/** @param {string} name @param {Statistic} statistic @returns {Variable} */
function metric(name, statistic) {
  /** @type {Map<Row, Summary | null>} */
  const known = new Map();
  /** @param {Row} row */
  const summary = (row) => {
    if (!known.has(row)) known.set(row, summaryOf(row, name, statistic));
    return known.get(row) ?? null;
  };
  return { id: `tag:${name}`, name, statistic, number: true, summary, value: (row) => summary(row)?.mean };
}

/**
 * A group has the value that all its runs have.
 * @param {string} name
 * @returns {Variable}
 */
function hparam(name) {
  const number = listedRuns().every((run) => typeof (run.hparams.get(name) ?? 0) === "number");
  /** @param {Row} row */
  const value = ({ runs }) =>
    runs.every((run) => run.hparams.get(name) === runs[0].hparams.get(name)) ? runs[0].hparams.get(name) : null;
  return { id: `hparam:${name}`, name, number, value };
}

/**
 * A hyperparameter says nothing in a picture if it has one value, or is a path of each run's own.
 * @param {Variable} variable
 * @param {Row[]} rows
 */
function isAxis({ value }, rows) {
  const values = [...new Set(rows.map(value))].filter((one) => one !== null);
  return values.length > 1 && !(values.length === rows.length && values.every((one) => String(one).includes("/")));
}

const runRows = memo(
  () => [listedRuns()],
  () => listedRuns().map((run) => ({ ...namedRun(run), runs: [run] })),
);

export const sweep = memo(
  () => [runRows(), owners(), tableTags(), view.best, view.statistics, ...tableTags().map(figuresOf)],
  () => {
    /** @type {Row[]} */
    const rows = grouping() ? owners() : runRows();
    const chosen = new Set(chosenRuns());
    const varying = differing(listedRuns());
    /** @param {string} tag @returns {Statistic} */
    const statisticOf = (tag) => entry(view.statistics, tag) ?? ((view.best && figuresOf(tag)?.best) || "last");
    const constants = [...(listedRuns()[0]?.hparams ?? [])].filter(
      ([name, value]) => value !== null && !varying.includes(name),
    );
    const hparams = varying.map(hparam).filter(({ value }) => rows.some((row) => value(row) !== null));
    return {
      rows,
      chosenRows: rows.filter(({ runs }) => chosen.has(runs[0])),
      hparams,
      axes: hparams.filter((one) => isAxis(one, rows)),
      metrics: tableTags().map((tag) => metric(tag, statisticOf(tag))),
      constants: constants.map(([name, value]) => `${name} = ${formatHparam(value)}`),
      isComplete: tableTags().every(figuresOf),
    };
  },
);

/** Such as "val_loss:min", as in a filter and in `tfwire compare`. @param {Variable} variable */
export const fullName = ({ name, statistic }) => (statistic ? `${name}:${statistic}` : name);
