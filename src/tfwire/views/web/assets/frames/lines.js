// One line for each run at a step: PR curves, and histograms laid over each other.

import { fill, h, named } from "../base/dom.js";
import { formatCount, formatNumber } from "../base/format.js";
import { showTip } from "../base/tip.js";
import { drawAxes, drawMarker, drawMessage } from "../plot/axes.js";
import { nearest, Plot } from "../plot/plot.js";
import { extentOf, padded } from "../plot/scale.js";
import { caption, frameCard } from "./card.js";

/** @typedef {import("./card.js").Shown} Shown */
/** @typedef {{ x: number[], y: number[], cells: (at: number) => Child[] }} Line */
/** @typedef {import("../plot/axes.js").Axis} Axis */

/**
 * @param {FrameKind} kind
 * @param {string} tag
 * @param {string[]} header The headings of a line's cells.
 * @param {(frame: Frame) => Line} lineOf
 * @param {(lines: Line[]) => [Axis, Axis]} axesOf
 */
function linesCard(kind, tag, header, lineOf, axesOf) {
  const legend = h("div.row.legend");
  /** @type {(Line & { owner: Shown["owner"], step: number })[] | null} */
  let all = null;

  /** @type {Plot} */
  const plot = new Plot(tag, (pen, box) => {
    const lines = all;
    if (!lines?.length) return lines ? drawMessage(pen, box, "No finite values at this step") : undefined;
    const field = drawAxes(pen, box, ...axesOf(lines));
    for (const { x, y, owner } of lines) {
      const path = x.flatMap((value, at) => [field.x.at(value), field.y.at(y[at])]);
      pen.line(path, { color: owner.color, width: 1.6 });
      if (new Set(x).size === 1) pen.dot(path[0], path[1], 3, owner.color);
    }
    /** @type {number[]} */
    let read = [];
    return {
      point(place) {
        read = place
          ? lines.map(({ x, y }) =>
              nearest([...x.keys()], (at) =>
                Math.hypot(field.x.at(x[at]) - place.x, (field.y.at(y[at]) - place.y) / 20),
              ),
            )
          : [];
        const rows = read.map((at, line) => [
          named(lines[line].owner),
          ...lines[line].cells(at),
          formatCount(lines[line].step),
        ]);
        if (place) showTip(plot.element, place, { header: ["", ...header, "step"], rows: rows.slice(0, 24) });
      },
      overlay(above) {
        for (const [line, at] of read.entries())
          drawMarker(above, field.x.at(lines[line].x[at]), field.y.at(lines[line].y[at]), lines[line].owner.color);
      },
    };
  });

  /** @param {Shown[]} shown */
  function show(shown) {
    all = shown
      .flatMap(({ owner, frame }) => (frame ? [{ ...lineOf(frame), owner, step: frame.step }] : []))
      .filter(({ x }) => x.length);
    fill(legend, shown.map(caption));
    plot.repaint();
  }

  return frameCard(kind, tag, { body: [plot.element, legend], show, most: 12 });
}

/** @param {string} tag */
export const prCard = (tag) =>
  linesCard(
    "pr_curves",
    tag,
    ["precision", "recall", "threshold"],
    ({ recall, precision, thresholds }) => ({
      x: recall,
      y: precision,
      cells: (at) => [precision, recall, thresholds].map((column) => formatNumber(Number(column[at]))),
    }),
    () => [
      { range: [0, 1.01], title: "recall" },
      { range: [0, 1.02], title: "precision" },
    ],
  );

/**
 * A histogram's outline: the middle of each bin, and the share of all values for each unit of x.
 * @param {Frame} frame
 */
export function binsOf({ range, heights }) {
  if (!range) return { x: [], y: [], width: 0 };
  const total = heights.reduce((sum, height) => sum + height, 0);
  const width = (range[1] - range[0]) / heights.length;
  return {
    x: heights.map((_, at) => range[0] + (at + 0.5) * width),
    y: heights.map((height) => height / total / (width || 1)),
    width,
  };
}

/** @param {Frame} frame @param {number} at */
export function binCells(frame, at) {
  const { x, width } = binsOf(frame);
  return [
    `${formatNumber(x[at] - width / 2, 3)} to ${formatNumber(x[at] + width / 2, 3)}`,
    h("b", formatNumber(Number(frame.heights[at].toFixed(1)))),
  ];
}

/** @param {string} tag */
export const overlayCard = (tag) =>
  linesCard(
    "histograms",
    tag,
    ["bin", "count"],
    (frame) => ({ ...binsOf(frame), cells: (at) => binCells(frame, at) }),
    (lines) => [
      { range: padded(extentOf(lines.flatMap(({ x }) => x)), 0.03) },
      { range: [0, 1.05 * extentOf(lines.flatMap(({ y }) => y))[1]], title: "density" },
    ],
  );
