// A card for a tag that is shown one step at a time. It has the slider, and works out which frame each run shows.

import { growButton, Limit, pressedIf } from "../base/controls.js";
import { badge, fill, h, label, named } from "../base/dom.js";
import { formatCount } from "../base/format.js";
import { lazy } from "../base/lazy.js";
import { entry, setView, view, without } from "../base/view.js";
import { isLoading, runsWith, source, stampOf } from "../data/store.js";
import { extentOf } from "../plot/scale.js";
import { isFiltering, ownersVersion, runOwners } from "../runs/runs.js";

/** @typedef {import("../runs/runs.js").Owner} Owner */
/**
 * What one run shows. Without a frame, `absence` says why.
 * @typedef {{ owner: Owner, series: FrameSeries, index: number, frame?: Frame, absence?: string }} Shown
 */
/**
 * @typedef {object} Presenter
 * @property {Child} body
 * @property {(shown: Shown[]) => Promise<void> | void} show
 * @property {number} most How many runs to show at first.
 * @property {(owners: Owner[]) => Owner[]} [narrow] Which runs to show, of the chosen ones that have the tag.
 */

// The server's limit.
const MOST_FRAMES = 512;

/** @param {FrameKind} kind @param {string} tag @param {number[][]} wanted A run's id and an index for each. */
export async function fetchFrames(kind, tag, wanted) {
  /** @type {Frame[]} */
  const frames = [];
  for (let at = 0; at < wanted.length; at += MOST_FRAMES) {
    frames.push(...(await source.frames({ kind, tag, frames: wanted.slice(at, at + MOST_FRAMES) })).frames);
  }
  return frames;
}

/**
 * The slider's stops: each step, and before it one more for each earlier value at the same step.
 * @param {FrameSeries[]} all
 * @returns {Interval[]}
 */
function stopsOf(all) {
  /** @type {Map<number, number>} */
  const most = new Map();
  for (const { steps } of all) {
    const counts = new Map();
    for (const step of steps) counts.set(step, (counts.get(step) ?? 0) + 1);
    for (const [step, count] of counts) most.set(step, Math.max(count, most.get(step) ?? 0));
  }
  return [...most]
    .sort(([a], [b]) => a - b)
    .flatMap(([step, count]) =>
      Array.from({ length: count }, (_, at) => /** @type {Interval} */ ([step, count - 1 - at])),
    );
}

/** @param {Numbers} steps @param {number} step */
const indexesOf = (steps, step) => [...steps.keys()].filter((at) => steps[at] === step);

/**
 * The frame of a run at a stop: that of the step, or of the nearest step before it. Past its end a run shows none,
 * so that nothing old passes for a later step's.
 * @param {FrameSeries} series
 * @param {Interval | undefined} stop Without one, each run shows its newest.
 */
function frameAt({ steps }, stop) {
  if (!stop) return { index: steps.length - 1 };
  const [step, back] = stop;
  const reached = steps.reduce((best, own) => (own <= step && own > best ? own : best), -Infinity);
  if (reached === -Infinity)
    return { index: -1, absence: `begins at step ${formatCount(steps.reduce((a, b) => Math.min(a, b)))}` };
  if (steps.every((own) => own < step)) return { index: -1, absence: `ended at step ${formatCount(reached)}` };
  const indexes = indexesOf(steps, reached);
  return { index: indexes[Math.max(0, indexes.length - 1 - (reached === step ? back : 0))] };
}

/** The run and the step of a frame. @param {Shown} shown */
export function caption({ owner, series, index, frame, absence }) {
  const repeats = indexesOf(series.steps, series.steps[index]);
  return h(
    absence ? "div.row.caption.absent" : "div.row.caption",
    named(owner),
    h("span.soft", absence ?? `step ${formatCount(series.steps[index])}`),
    repeats.length > 1 &&
      badge(`${repeats.indexOf(index) + 1} of ${repeats.length}`, "Several values were logged at this step."),
    series.superseded[index] > 0 && badge("superseded", "The run was restarted from before this value.", "warn"),
    frame?.reduced && badge("reduced", "The log holds more than is shown."),
  );
}

/** @param {FrameKind} kind @param {string} tag @param {Presenter} presenter */
export function frameCard(kind, tag, { body, show, most, narrow = (all) => all }) {
  const key = `${kind}:${tag}`;
  const [limit, more, output] = [new Limit(most), h("div"), h("output")];
  const slider = h("input", { type: "range", "aria-label": `Step of ${tag}` });
  /** @type {{ made: string, series: FrameSeries[], stops: Interval[] }} */
  let known = { made: "", series: [], stops: [] };
  const stop = () => entry(view.steps, key);

  slider.oninput = () => setView({ steps: { ...view.steps, [key]: known.stops[slider.valueAsNumber] } }, true);
  const newest = h(
    "button.chip",
    { title: "Show the newest of each run", onclick: () => setView({ steps: without(view.steps, key) }) },
    "Latest",
  );
  const stepper = h(
    "div.row.stepper",
    slider,
    output,
    pressedIf(newest, () => !stop()),
  );
  const element = h(
    `div.card.of-${kind}`,
    { "data-frames": key },
    h("div.row.head", h("h3", label(tag)), h("span.row.tools", growButton(key))),
    stepper,
    body,
    more,
  );

  function refresh() {
    const [step, back] = stop() ?? [Infinity, 0];
    slider.max = String(Math.max(0, known.stops.length - 1));
    slider.valueAsNumber = known.stops.findLastIndex(
      ([own, ownBack]) => own < step || (own === step && ownBack >= back),
    );
    const [low, high] = stop() ? [step, step] : extentOf(known.series.map(({ steps }) => steps[steps.length - 1]));
    output.textContent = low === high ? `step ${formatCount(low)}` : low < high ? "last of each run" : "";
    slider.setAttribute("aria-valuetext", output.textContent);
    slider.disabled = known.stops.length < 2;
    element.classList.toggle("wide", view.wide.includes(key));
  }

  async function load() {
    const having = new Set(runsWith(kind, tag));
    const all = narrow(runOwners().filter(({ runs }) => having.has(runs[0].id)));
    const owners = new Map(all.slice(0, limit.count).map((owner) => [owner.runs[0].id, owner]));
    const made = [stampOf([tag]), ...owners.keys()].join();
    if (known.made !== made) {
      const series = (await source.steps({ kind, tag, runs: [...owners.keys()] })).series.filter(
        ({ steps }) => steps.length,
      );
      known = { made, series, stops: stopsOf(series) };
    }
    /** @type {Shown[]} */
    const shown = [...owners].flatMap(([id, owner]) =>
      known.series.filter(({ run }) => run === id).map((series) => ({ owner, series, ...frameAt(series, stop()) })),
    );
    const present = shown.filter(({ index }) => index >= 0);
    const frames = await fetchFrames(
      kind,
      tag,
      present.map(({ series, index }) => [series.run, index]),
    );
    present.forEach((one, at) => {
      Object.assign(one, frames[at].error ? { absence: frames[at].error } : { frame: frames[at] });
    });
    await show(shown);
    const isThinned = known.series.some(({ steps, logged }) => steps.length < logged);
    fill(
      more,
      limit.button(all.length, "runs"),
      isThinned && h("p.soft", "The report keeps some of the steps; tfwire serve has them all."),
    );
    refresh();
  }

  const wanted = () =>
    isFiltering() ? null : JSON.stringify([ownersVersion(), stop(), limit.count, view.overlay, view.run]);
  return lazy(element, { refresh, wanted, stamp: () => stampOf([tag]), isPartial: isLoading, load });
}
