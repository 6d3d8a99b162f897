// One run's histograms over time, from the first at the back to the last in front.

import { fill, h } from "../base/dom.js";
import { formatCount } from "../base/format.js";
import { ink } from "../base/theme.js";
import { showTip } from "../base/tip.js";
import { view } from "../base/view.js";
import { drawAxes, drawMarker, drawMessage } from "../plot/axes.js";
import { nearest, Plot } from "../plot/plot.js";
import { extentOf, padded, ticksOf } from "../plot/scale.js";
import { caption, fetchFrames, frameCard } from "./card.js";
import { binCells, binsOf } from "./lines.js";

// The slider reaches the steps between them.
const MOST_RIDGES = 30;
// A ridge's height, as a share of the distance from the first to the last.
const RISE = 0.45;

/**
 * @param {import("../plot/pens.js").Pen} pen
 * @param {import("../plot/pens.js").Box} box
 * @param {HTMLElement} element
 * @param {Frame[]} frames
 * @param {Frame | undefined} chosen
 * @param {string} color
 * @returns {import("../plot/plot.js").Painted}
 */
function drawRidges(pen, box, element, frames, chosen, color) {
  const [first, last] = extentOf(frames.map(({ step }) => step));
  const span = last - first || 1;
  const rise = first === last ? span : RISE * span;

  const ticks = ticksOf({ range: [first, last], unit: "count" }, 5);
  const range = padded(extentOf(frames.flatMap((frame) => frame.range ?? [])), 0.02);
  const field = drawAxes(pen, box, { range }, { range: [last, first - rise], ticks });

  const ridges = frames.map((frame) => {
    const [{ x, y }, base] = [binsOf(frame), field.y.at(frame.step)];
    const highest = Math.max(...y);
    const tops = y.map((height) => field.y.at(frame.step - (rise * height) / highest));
    const [left, right] = (frame.range ?? []).map(field.x.at);
    const xs = x.map(field.x.at);
    return {
      frame,
      base,
      xs,
      tops,
      path: [left, base, ...xs.flatMap((across, at) => [across, tops[at]]), right, base],
    };
  });
  for (const { frame, path } of ridges) {
    pen.area(path, ink("card"), 0.75);
    pen.area(path, color, 0.12 + (0.3 * (frame.step - first)) / span);
    pen.line(path, { color });
  }
  const stressed = ridges.find(({ frame }) => frame === chosen);
  if (stressed) {
    pen.area(stressed.path, color, 0.45);
    pen.line(stressed.path, { color: ink("text"), width: 1.3 });
  }

  /** @type {{ ridge: (typeof ridges)[0], bin: number } | null} */
  let read = null;
  return {
    point(place) {
      const ridge = place && ridges[nearest(ridges, ({ base }) => base - place.y)];
      read = ridge && { ridge, bin: nearest(ridge.xs, (across) => across - place.x) };
      if (read && place)
        showTip(element, place, {
          header: ["step", "bin", "count"],
          rows: [[formatCount(read.ridge.frame.step), ...binCells(read.ridge.frame, read.bin)]],
        });
    },
    overlay(above) {
      if (!read) return;
      above.line(read.ridge.path, { color: ink("text"), width: 1.6 });
      drawMarker(above, read.ridge.xs[read.bin], read.ridge.tops[read.bin], color);
    },
  };
}

/** @param {string} tag */
export function ridgesCard(tag) {
  const legend = h("div.row.legend");
  /** @type {{ series?: FrameSeries, frames: Map<number, Frame> }} */
  let spread = { frames: new Map() };
  /** @type {import("./card.js").Shown | undefined} */
  let current;

  /** @type {Plot} */
  const plot = new Plot(`Histograms of ${tag} by step`, (pen, box) => {
    if (!current) return;
    const frames = new Map(spread.frames);
    if (current.frame) frames.set(current.index, current.frame);
    const drawable = [...frames.values()].filter(({ range }) => range).sort((a, b) => a.step - b.step);
    return drawable.length
      ? drawRidges(pen, box, plot.element, drawable, current.frame, current.owner.color)
      : drawMessage(pen, box, "No finite values");
  });

  /** @param {import("./card.js").Shown[]} all */
  async function show([shown]) {
    if (shown && spread.series !== shown.series) {
      const { series } = shown;
      const kept = [...series.steps.keys()].filter((at) => !series.superseded[at]);
      const count = Math.min(MOST_RIDGES, kept.length);
      const indexes = Array.from(
        { length: count },
        (_, at) => kept[Math.round((at * (kept.length - 1)) / (count - 1 || 1))],
      );
      const frames = await fetchFrames(
        "histograms",
        tag,
        indexes.map((index) => [series.run, index]),
      );
      spread = { series, frames: new Map(indexes.map((index, at) => [index, frames[at]])) };
    }
    current = shown;
    fill(legend, shown && caption(shown));
    plot.repaint();
  }

  /** @param {import("./card.js").Owner[]} owners */
  const narrow = (owners) => [...owners.filter(({ name }) => name === view.run), ...owners].slice(0, 1);
  return frameCard("histograms", tag, { body: [plot.element, legend], show, most: 1, narrow });
}
