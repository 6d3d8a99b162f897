// Which runs there are, which of them are chosen, and the lines that they make: one for each run, or for each group.

import { formatHparam } from "../base/format.js";
import { allShortNames, naturally, shortNames } from "../base/names.js";
import { memo } from "../base/updates.js";
import { setView, view } from "../base/view.js";
import { figuresOf } from "../data/figures.js";
import { runsWith, store } from "../data/store.js";
import { colorAt, distinctColors } from "./colors.js";
import { compileFilter } from "./filter.js";

/** @typedef {ListedRun & { hparams: Map<string, Hparam> }} Run */
/**
 * What a line stands for: a run or a group. `n` counts a group's trials.
 * @typedef {{ name: string, short: string, color: string, runs: Run[], n?: number }} Owner
 */

export const allRuns = memo(
  () => [store.catalogue],
  () => {
    const { runs, hparams } = store.catalogue;

    /** @type {Run[]} */
    const all = runs.map((run, at) => ({
      ...run,
      hparams: new Map(hparams.map(({ name, values }) => [name, values[at]])),
    }));
    return naturally(all, ({ name }) => name);
  },
);

/** The hyperparameters that differ among these runs. @param {Run[]} runs */
export const differing = (runs) =>
  store.catalogue.hparams
    .map(({ name }) => name)
    .filter((name) => runs.some((run) => run.hparams.get(name) !== runs[0].hparams.get(name)));

const compiled = memo(
  () => [store.catalogue, view.runs],
  () => {
    /** The tags whose figures the filter compares. @type {string[]} */
    const tags = [];
    /**
     * A hyperparameter goes before a tag of its name, which "name:last" still reaches.
     * @type {import("./filter.js").Fields}
     */
    const fields = (name) => {
      if (store.catalogue.hparams.some((one) => one.name === name)) return (run) => run.hparams.get(name);
      const [, tag, statistic = "last"] = name.match(/^(.*?)(?::(last|min|max))?$/s) ?? [];
      if (!runsWith("scalars", tag)) return name === "name" ? (run) => run.name : undefined;
      tags.push(tag);
      return (run) => figuresOf(tag)?.alone.get(run.id)?.[/** @type {Statistic} */ (statistic)];
    };
    try {
      return { test: compileFilter(view.runs, fields), tags, error: "" };
    } catch (error) {
      // A run's name may hold any character, so a filter that is no expression still finds it as text.
      const test = (/** @type {Run} */ run) => run.name.includes(view.runs.trim());
      return allRuns().some(test)
        ? { test, tags: [], error: "" }
        : { test: () => true, tags: [], error: /** @type {Error} */ (error).message };
    }
  },
);

export const filterError = () => compiled().error;
/** Whether the filter still waits for figures to compare. */
export const isFiltering = () => compiled().tags.some((tag) => !figuresOf(tag));

/** The runs that pass the filter. */
export const listedRuns = memo(
  () => [compiled(), ...compiled().tags.map(figuresOf)],
  () => allRuns().filter(compiled().test),
);

/** @param {{ name: string }[]} items */
const namesOf = (items) => items.map(({ name }) => name);
const allShorts = memo(
  () => [allRuns()],
  () => allShortNames(namesOf(allRuns())),
);
const listedShorts = memo(
  () => [listedRuns()],
  () => shortNames(namesOf(listedRuns()), allShorts()),
);

/** @param {Run} run */
export const namedRun = ({ name }) => ({ name, short: listedShorts().get(name) ?? name });

/** The listed runs that are switched on. */
export const chosenRuns = memo(
  () => [listedRuns(), view.only, view.hidden],
  () => {
    const names = new Set(view.only ?? view.hidden);
    return listedRuns().filter(({ name }) => names.has(name) === Boolean(view.only));
  },
);

/** @param {Run[]} runs @param {boolean} on */
export function switchRuns(runs, on) {
  const names = new Set(view.only ?? view.hidden);
  for (const { name } of runs) names[on === Boolean(view.only) ? "add" : "delete"](name);
  setView({ [view.only ? "only" : "hidden"]: [...names] });
}

/** @param {Run[] | null} runs Null switches all on, also those that appear later. */
export const chooseOnly = (runs) => setView({ only: runs?.map(({ name }) => name) ?? null, hidden: [] });

/** False, true for seeds, or the hyperparameters to group by. */
export const grouping = () => view.group ?? store.catalogue.grouped;

/** The parts of a trial, such as training and validation, never share a group. @param {Run} run */
export function groupName(run) {
  const by = grouping();
  const name = Array.isArray(by)
    ? by.map((one) => `${one}=${formatHparam(run.hparams.get(one) ?? "none")}`).join(", ")
    : run.setting;
  return [name || "all runs", run.part].filter(Boolean).join(" · ");
}

/** The groups of all runs, so that a group's colour does not depend on which are chosen. */
const allGroups = memo(
  () => [allRuns(), grouping()],
  () => {
    const names = naturally([...new Set(allRuns().map(groupName))]);
    return { indexes: new Map(names.map((name, index) => [name, index])), shorts: allShortNames(names) };
  },
);

const groupShorts = memo(
  () => [listedRuns(), grouping()],
  () => shortNames([...new Set(listedRuns().map(groupName))], allGroups().shorts),
);

/** @param {Run[]} runs @returns {(Owner & { index: number })[]} */
export function groupsOf(runs) {
  return Array.from(Map.groupBy(runs, groupName), ([name, members]) => {
    const [index, short] = [allGroups().indexes.get(name) ?? 0, groupShorts().get(name) ?? name];
    return {
      name,
      short,
      index,
      color: colorAt(index),
      runs: members,
      n: new Set(members.map(({ trial }) => trial)).size,
    };
  }).sort((a, b) => a.index - b.index);
}

/** Each chosen run on its own, whether or not the charts show groups. @type {() => Owner[]} */
export const runOwners = memo(
  () => [chosenRuns()],
  () => {
    const colors = distinctColors(chosenRuns().map(({ id }) => id));
    return chosenRuns().map((run, at) => ({ ...namedRun(run), color: colors[at], runs: [run] }));
  },
);

/** @type {() => Owner[]} */
export const owners = memo(
  () => [chosenRuns(), grouping()],
  () => {
    if (!grouping()) return runOwners();
    const groups = groupsOf(chosenRuns());
    const colors = distinctColors(groups.map(({ index }) => index));
    return groups.map((group, at) => ({ ...group, color: colors[at] }));
  },
);

/** The colour of each chosen run's line, by the run's id. */
export const lineColors = memo(
  () => [owners()],
  () => new Map(owners().flatMap(({ runs, color }) => runs.map(({ id }) => [id, color]))),
);

const ownersText = memo(
  () => [owners()],
  () => store.catalogue.instance + owners().map(({ name, color, runs }) => [name, color, runs.map(({ id }) => id)]),
);
let changes = 0;
/** A number that changes only when the lines do, and not with every new catalogue. */
export const ownersVersion = memo(
  () => [ownersText()],
  () => ++changes,
);

const chosenSets = memo(
  () => [chosenRuns()],
  () => new Set(store.catalogue.sets.filter((ids) => ids.some((id) => lineColors().has(id)))),
);

/**
 * Whether any chosen run has the tag.
 * @param {Kind} kind
 * @param {string} tag
 */
export const isLogged = (kind, tag) => chosenSets().has(runsWith(kind, tag) ?? []);
