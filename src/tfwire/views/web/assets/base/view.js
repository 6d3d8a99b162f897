// The view: all that the user has chosen. It lives in the address, so reload, Back and a copied link keep it.

import { update } from "./updates.js";

/** @typedef {(value: unknown) => boolean} Check */
/** @type {Check} */
const isText = (value) => typeof value === "string";
/** @type {Check} */
const isFlag = (value) => typeof value === "boolean";
/** @type {(check: Check) => Check} */
const listOf = (check) => (value) => Array.isArray(value) && value.every(check);
/** @type {(check: Check) => Check} */
const recordOf = (check) => (value) => value?.constructor === Object && Object.values(value).every(check);
/** @type {(...allowed: string[]) => Check} */
const oneOf =
  (...allowed) =>
  (value) =>
    allowed.some((one) => one === value);
/** @type {Check} */
const isPair = (value) => Array.isArray(value) && value.length === 2 && value.every(Number.isFinite);
/** @type {Check} */
const isInterval = (value) => Array.isArray(value) && isPair(value) && value[0] < value[1];
const isTexts = listOf(isText);

const CHECKS = new Map();
/**
 * A field's default, and the check that a value from the address must pass.
 * @type {<T>(name: string, value: T, check: Check) => T}
 */
const field = (name, value, check) => {
  CHECKS.set(name, check);
  return value;
};

const DEFAULTS = {
  tab: field("tab", "", isText),
  // The filter of runs. Of those that pass it, `only` lists the chosen ones; without that list, all but `hidden` are.
  runs: field("runs", "", isText),
  only: field("only", /** @type {string[] | null} */ (null), isTexts),
  hidden: field("hidden", /** @type {string[]} */ ([]), isTexts),
  // True groups seeds and a list groups by those hyperparameters. Null leaves it to the command's options.
  group: field("group", /** @type {boolean | string[] | null} */ (null), (value) => isFlag(value) || isTexts(value)),
  band: field("band", "range", oneOf("range", "std", "ci")),
  tags: field("tags", "", isText),
  closed: field("closed", /** @type {string[]} */ ([]), isTexts),
  wide: field("wide", /** @type {string[]} */ ([]), isTexts),
  // Each pinned chart's tags.
  pins: field(
    "pins",
    /** @type {string[][]} */ ([]),
    listOf((tags) => isTexts(tags) && String(tags) !== ""),
  ),
  // Null smooths long curves only.
  smooth: field(
    "smooth",
    /** @type {number | null} */ (null),
    (value) => typeof value === "number" && value >= 0 && value <= 0.999,
  ),
  x: field("x", "step", (value) => /^(step|time|wall|tag:.*)$/s.test(String(value))),
  logx: field("logx", false, isFlag),
  logy: field("logy", false, isFlag),
  // The charts whose y scale is the opposite of `logy`.
  flipped: field("flipped", /** @type {string[]} */ ([]), isTexts),
  trim: field("trim", false, isFlag),
  latest: field("latest", false, isFlag),
  zoom: field("zoom", /** @type {Interval | null} */ (null), isInterval),
  yzoom: field("yzoom", /** @type {Record<string, Interval>} */ ({}), recordOf(isInterval)),
  // The table's tags, the statistic of those that do not follow `best`, and the column to sort by.
  columns: field("columns", /** @type {string[] | null} */ (null), isTexts),
  best: field("best", false, isFlag),
  statistics: field("statistics", /** @type {Record<string, Statistic>} */ ({}), recordOf(oneOf("last", "min", "max"))),
  sort: field("sort", "", isText),
  descending: field("descending", false, isFlag),
  // The columns that the pictures of a sweep draw.
  across: field("across", "", isText),
  target: field("target", "", isText),
  // For each card with a slider: a step, and how many values before the newest one at that step.
  steps: field("steps", /** @type {Record<string, Interval>} */ ({}), recordOf(isPair)),
  overlay: field("overlay", false, isFlag),
  run: field("run", "", isText),
  file: field("file", "", isText),
};

/** @typedef {typeof DEFAULTS} View */
export const view = { ...DEFAULTS };

/** @param {unknown} first @param {unknown} second */
const same = (first, second) => JSON.stringify(first) === JSON.stringify(second);

/** @param {string} text @param {unknown} fallback */
function parsed(text, fallback) {
  try {
    return typeof fallback === "string" ? text : JSON.parse(text);
  } catch {
    return fallback;
  }
}

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [name, fallback] of Object.entries(DEFAULTS)) {
    const text = given.get(name);
    const read = text === null ? fallback : parsed(text, fallback);
    const value = CHECKS.get(name)(read) ? read : fallback;
    // An equal value keeps its identity, so that nothing is computed again for it.
    if (!same(value, Reflect.get(view, name))) Reflect.set(view, name, value);
  }
}

/** The address of the view, after these changes. @param {Partial<View>} changes */
export function addressWith(changes) {
  const fields = Object.entries({ ...view, ...changes })
    .filter(([name, value]) => !same(value, Reflect.get(DEFAULTS, name)))
    .map(([name, value]) => [name, typeof value === "string" ? value : JSON.stringify(value)]);
  return `#${new URLSearchParams(fields)}`.replace(/%2F|%3A|%2C/g, decodeURIComponent);
}

/**
 * A link or Back that was followed in the meantime wins.
 * @param {string} from
 * @param {string} to
 */
function replaceAddress(from, to) {
  if ((location.hash || "#") === from) history.replaceState(null, "", to);
}

let gesture = { names: "", time: 0, timer: 0 };

/**
 * @param {Partial<View>} changes
 * @param {boolean} [gradual] Typing or dragging, whose many changes make one entry in the history.
 */
export function setView(changes, gradual = false) {
  Object.assign(view, changes);
  const names = gradual ? Object.keys(changes).join() : "";
  const continues = gradual && names === gesture.names && performance.now() - gesture.time < 1500;
  clearTimeout(gesture.timer);
  gesture = { names, time: performance.now(), timer: 0 };
  // Browsers refuse a page that rewrites its address many times a second.
  const [from, to] = [location.hash || "#", addressWith({})];
  if (continues) gesture.timer = setTimeout(() => replaceAddress(from, to), 120);
  else if (to !== from) history.pushState(null, "", to);
  update();
}

/**
 * The list with an item added, or removed if it was there.
 * @param {string[]} list
 * @param {string} item
 */
export const toggled = (list, item) => (list.includes(item) ? list.filter((one) => one !== item) : [...list, item]);

/**
 * A record's own entry, whatever a user's tag is called.
 * @type {<T>(record: Record<string, T>, key: string) => T | undefined}
 */
export const entry = (record, key) => (Object.hasOwn(record, key) ? record[key] : undefined);

/** @type {<T>(record: Record<string, T>, key: string) => Record<string, T>} */
export const without = (record, key) => Object.fromEntries(Object.entries(record).filter(([name]) => name !== key));

readAddress();
addEventListener("hashchange", () => {
  clearTimeout(gesture.timer);
  readAddress();
  update();
});
