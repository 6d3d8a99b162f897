// Cards that fetch their content. Those in view go first; the others follow when all is quiet, so that they can be
// printed.

import { follow } from "./updates.js";

const QUIET_MS = 1000;
// New data waits for as long as the last load took, so a page that follows a busy run leaves the server time to read.
// While the logs are first read it waits several times as long.
const [LONGEST_REST_MS, READING_FACTOR] = [400, 5];

/** @type {WeakMap<Element, (isNear: boolean) => void>} */
const watchers = new WeakMap();
const observer = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) watchers.get(target)?.(isIntersecting);
  },
  { rootMargin: "100px" },
);

/**
 * Report when an element comes into view or leaves it.
 * @param {Element} element
 * @param {(isNear: boolean) => void} changed
 */
export function watchNearness(element, changed) {
  watchers.set(element, changed);
  observer.observe(element);
}

/**
 * The loads of cards out of view whose content is missing or was made for another view.
 * @type {Map<Element, () => Promise<void>>}
 */
const backlog = new Map();
let timer = 0;

function workOff() {
  clearTimeout(timer);
  timer = setTimeout(async () => {
    const started = timer;
    for (const [element, load] of backlog) {
      if (timer !== started) return;
      backlog.delete(element);
      if (element.isConnected) await load();
    }
  }, QUIET_MS);
}

/**
 * Keep a card's content current, with one load at a time. Its `data-state` is "waiting", "partial" while the logs are
 * still being read, "drawn" or "failed".
 * @param {HTMLElement} element
 * @param {object} task
 * @param {() => string | null} task.wanted Changes with what the card should show; null while that is not known yet.
 * @param {() => number} task.stamp Changes with the data.
 * @param {() => boolean} task.isPartial
 * @param {() => Promise<void>} task.load
 * @param {() => void} [task.refresh] Called at every update.
 */
export function lazy(element, { wanted, stamp, isPartial, load, refresh }) {
  let [isNear, isBusy, ended, rest, alarm] = [false, false, 0, 0, 0];
  let held = { wanted: /** @type {string | null} */ (null), stamp: -1, state: "waiting" };

  async function run() {
    const next = { wanted: wanted(), stamp: stamp(), state: isPartial() ? "partial" : "drawn" };
    if (isBusy || next.wanted === null) return;
    isBusy = true;
    backlog.delete(element);
    const began = performance.now();
    try {
      await load();
      delete element.dataset.error;
    } catch (error) {
      next.state = "failed";
      element.dataset.error = error instanceof Error ? error.message : String(error);
    }
    [held, isBusy, ended] = [next, false, performance.now()];
    rest = Math.min(LONGEST_REST_MS, ended - began);
    check();
  }

  function check() {
    const key = wanted();
    const isOutdated = key === null || key !== held.wanted;
    const isCurrent = !isOutdated && stamp() === held.stamp;
    element.dataset.state = isCurrent || (!isOutdated && held.state === "partial") ? held.state : "waiting";
    if (isCurrent) return;
    if (isNear) {
      if (isOutdated) workOff();
      const isFinal = held.state === "partial" && !isPartial();
      const wait = isOutdated || isFinal ? 0 : ended + rest * (isPartial() ? READING_FACTOR : 1) - performance.now();
      clearTimeout(alarm);
      if (wait > 0) alarm = setTimeout(check, wait);
      else void run();
    } else if ((isOutdated || held.state === "partial") && !isBusy && !isPartial() && !backlog.has(element)) {
      backlog.set(element, run);
      workOff();
    }
  }

  watchNearness(element, (near) => {
    isNear = near;
    check();
  });
  return follow(element, () => {
    refresh?.();
    check();
  });
}
