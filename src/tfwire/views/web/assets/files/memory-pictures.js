// The pictures of a memory record: use over time, use by step, and the map of a pool.

import { choice } from "../base/controls.js";
import { card, h, named } from "../base/dom.js";
import { formatBytes, formatCount, formatDuration } from "../base/format.js";
import { ink } from "../base/theme.js";
import { showTip } from "../base/tip.js";
import { update } from "../base/updates.js";
import { drawAxes, drawCursor, drawMarker } from "../plot/axes.js";
import { outline, widened } from "../plot/pens.js";
import { nearest, Plot } from "../plot/plot.js";
import { padded } from "../plot/scale.js";
import { colorAt, GREY } from "../runs/colors.js";
import { key } from "./parts.js";

/** @typedef {(owner: string) => string} ColorOf */

const MARKED_STEPS = 60;
const [POOL_ROWS, POOL_PITCH] = [8, 28];

/** @param {number} size @param {boolean | undefined} exact */
export const peakText = (size, exact) => `${exact ? "" : "at least "}${formatBytes(size)}`;

/** @param {AllocatorDetails} allocator @param {ColorOf} colorOf @param {boolean} isText */
export function timelineCard(allocator, colorOf, isText) {
  const { timeline, steps, peak_bytes: peak } = allocator;
  const order = isText ? "line of the log" : "event";
  let byTime = false;
  /** @type {Interval | "all" | null} */
  let zoom = null;

  /** @type {Plot} */
  const plot = new Plot("Memory in use over time", (pen, box) => {
    const x = (byTime && timeline.times) || timeline.positions;
    const [first, last] = padded([x[0], x[x.length - 1]], 0);
    // Setting up and tracing can take most of a log while holding next to nothing.
    const busy = x[timeline.total.findIndex((size) => size > peak / 50)];
    const skips = !zoom && busy - first > (last - first) / 4 && busy < last;
    /** @type {Interval} */
    const range = Array.isArray(zoom) ? zoom : [skips ? busy - (last - busy) / 30 : first, last];
    const title = (byTime ? "time" : order) + (skips ? " (double-click for the start-up too)" : "");
    const field = drawAxes(
      pen,
      box,
      { range, title, unit: byTime ? "duration" : "count" },
      { range: [0, 1.14 * peak || 1], unit: "bytes" },
    );
    const xs = x.map(field.x.at);
    /** @param {number[]} levels */
    const stairs = (levels) =>
      levels.flatMap((level, at) => [
        [xs[at], field.y.at(level)],
        [xs[at + 1] ?? xs[at], field.y.at(level)],
      ]);

    pen.within(widened(field, 0), () => {
      let below = x.map(() => 0);
      for (const [owner, sizes] of timeline.owners) {
        const above = below.map((level, at) => level + sizes[at]);
        pen.area(
          [...stairs(above), ...stairs(below).reverse()].flat(),
          colorOf(owner),
          owner === "(other)" ? 0.4 : 0.88,
        );
        below = above;
      }
      let free = -Infinity;
      for (const step of steps.filter((_, at) => at % Math.ceil(steps.length / MARKED_STEPS) === 0)) {
        const place = field.x.at((byTime ? step.time : step.position) ?? NaN);
        if (!(place >= field.left)) continue;
        pen.line([place, field.top, place, field.bottom], { color: ink("soft"), alpha: 0.5, dash: [2, 3] });
        if (place < free || place > field.right - 45) continue;
        pen.text(`step ${step.number}`, place + 4, field.top + 6, { color: ink("soft") });
        free = place + 64;
      }
      const [across, level] = [
        field.x.at((byTime ? allocator.peak_time : allocator.peak_position) ?? x[0]),
        field.y.at(peak),
      ];
      const isRight = across > (field.left + field.right) / 2;
      pen.line([field.left, level, field.right, level], { color: ink("text"), alpha: 0.5 });
      drawMarker(pen, across, level, ink("text"));
      pen.text(`peak ${peakText(peak, allocator.exact)}`, across + (isRight ? -8 : 8), level - 9, {
        color: ink("text"),
        bold: true,
        align: isRight ? "right" : "left",
      });
    });

    let read = -1;
    return {
      point(place) {
        read = place ? nearest(xs, (across) => across - place.x) : -1;
        if (!place) return;
        const rows = timeline.owners
          .toReversed()
          .filter(([, sizes]) => sizes[read])
          .map(([name, sizes]) => [named({ name, color: colorOf(name) }), formatBytes(sizes[read])]);
        showTip(plot.element, place, {
          header: [
            byTime ? formatDuration(x[read]) : `${order} ${formatCount(x[read])}`,
            formatBytes(timeline.total[read]),
          ],
          rows,
        });
      },
      overlay: (above) => read >= 0 && drawCursor(above, field, xs[read]),
      selection: (from, to) =>
        Math.abs(from.x - to.x) > 3 ? { ...field, left: Math.min(from.x, to.x), right: Math.max(from.x, to.x) } : null,
      select: ({ left, right }) => zoomTo([field.x.valueAt(left), field.x.valueAt(right)]),
    };
  });

  /** @param {typeof zoom} range */
  function zoomTo(range) {
    zoom = range;
    plot.repaint();
  }
  /** @param {boolean} chosen */
  function switchAxis(chosen) {
    byTime = chosen;
    zoomTo(null);
    update();
  }
  plot.element.classList.add("tall");
  plot.element.ondblclick = () => zoomTo("all");
  const axes =
    timeline.times &&
    choice(
      "Horizontal axis",
      [
        [false, "In order"],
        [true, "Time"],
      ],
      () => byTime,
      switchAxis,
    );
  return card(
    "Use over time",
    axes,
    plot.element,
    key(timeline.owners.map(([name]) => ({ name, color: colorOf(name) }))),
  );
}

/** @param {AllocatorDetails} allocator */
export function stepsCard({ steps, peak_bytes: peak }) {
  const lines = [
    { name: "highest in the step", color: colorAt(0), sizes: steps.map((step) => step.peak_bytes) },
    { name: "held when it begins", color: colorAt(1), sizes: steps.map((step) => step.start_bytes) },
  ];
  /** @type {Plot} */
  const plot = new Plot("Memory in use by step", (pen, box) => {
    const range = padded([steps[0].number, steps[steps.length - 1].number], 0.01);
    const field = drawAxes(
      pen,
      box,
      { range, unit: "count", title: "step" },
      { range: [0, 1.08 * peak || 1], unit: "bytes" },
    );
    const xs = steps.map(({ number }) => field.x.at(number));
    for (const { color, sizes } of lines) {
      pen.line(
        sizes.flatMap((size, at) => [xs[at], field.y.at(size)]),
        { color, width: 1.6 },
      );
      for (const at of steps.length <= MARKED_STEPS ? xs.keys() : [])
        pen.dot(xs[at], field.y.at(sizes[at]), 2.5, color);
    }
    let read = -1;
    return {
      point(place) {
        read = place ? nearest(xs, (across) => across - place.x) : -1;
        if (place)
          showTip(plot.element, place, {
            header: [`step ${steps[read].number}`, ""],
            rows: lines.map((line) => [named(line), formatBytes(line.sizes[read])]),
          });
      },
      overlay: (above) => read >= 0 && drawCursor(above, field, xs[read]),
    };
  });
  return card("Use by step", null, plot.element, key(lines));
}

/**
 * The pool from its lowest address on, in rows like a text.
 * @param {FailureDetails} failure
 * @param {ColorOf} colorOf
 */
export function poolCard(failure, colorOf) {
  const pool = (failure.in_use_bytes ?? 0) + (failure.free_bytes ?? 0);
  const isListed = failure.chunks.length > 0;
  /** @type {FailureDetails["chunks"]} */
  const chunks = isListed
    ? failure.chunks
    : Array.from(failure.map ?? "", (sign) => [0, (pool || 100) / 100, sign === "_" ? null : "(unknown)"]);
  const starts = [0];
  for (const [at, [, size]] of chunks.entries()) starts.push(starts[at] + size);
  const rowBytes = (starts.pop() ?? 0) / POOL_ROWS;

  /** @type {Plot} */
  const plot = new Plot("Map of the pool", (pen, { right: width }) => {
    chunks.forEach(([region, size, owner], at) => {
      const [start, stop] = [starts[at] / rowBytes, (starts[at] + size) / rowBytes];
      for (let row = Math.floor(start + 1e-9); row < stop - 1e-9; row++) {
        const [left, right] = [Math.max(0, start - row) * width, Math.min(1, stop - row) * width];
        const [top, bottom, begins] = [row * POOL_PITCH + 2, (row + 1) * POOL_PITCH - 2, row <= start + 1e-9];
        pen.area(outline({ left, top, right, bottom }), owner === null ? ink("grid") : colorOf(owner));
        if (begins && isListed && right - left > 4) pen.line([left, top, left, bottom], { color: ink("card") });
        if (begins && at && region !== chunks[at - 1][0])
          pen.line([left, top - 2, left, bottom + 2], { color: ink("text"), width: 2 });
        if (owner === null && right - left > 110)
          pen.text(`${formatBytes(size)} hole`, (left + right) / 2, (top + bottom) / 2, {
            color: ink("text"),
            align: "center",
          });
      }
    });
    return {
      point(place) {
        if (!place) return;
        const offset = (Math.floor(place.y / POOL_PITCH) + place.x / width) * rowBytes;
        const [, size, owner] =
          chunks[
            Math.max(
              0,
              starts.findLastIndex((start) => start <= offset),
            )
          ];
        showTip(plot.element, place, { rows: [[owner ?? "hole", isListed && formatBytes(size)]] });
      },
    };
  });
  plot.element.style.height = `${POOL_ROWS * POOL_PITCH}px`;

  const owners = [...new Set(chunks.flatMap(([, , owner]) => owner ?? []))].map((name) => ({
    name,
    color: colorOf(name),
  }));
  const entries = owners.filter(({ color }) => color !== GREY);
  if (entries.length < owners.length) entries.push({ name: entries.length ? "other" : "in use", color: GREY });
  entries.push({ name: "hole", color: "var(--grid)" });
  if (chunks[chunks.length - 1][0] !== chunks[0][0])
    entries.push({ name: "start of a region, which no buffer can span", color: "var(--text)" });
  const rows = (failure.requested_bytes ?? 0) / rowBytes;
  const scale = `A row is ${formatBytes(rowBytes)}${rows ? `, so the request needs a hole of ${Number(rows.toPrecision(2))} rows` : ""}`;
  return card("Map of the pool", (isListed || pool > 0) && h("span.soft.hint", scale), plot.element, key(entries));
}
