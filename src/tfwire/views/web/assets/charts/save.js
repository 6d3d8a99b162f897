// A chart as a file: its points as CSV, or its picture with a title and a legend as PNG or SVG.

import { h } from "../base/dom.js";
import { csvLine, download, downloadCsv } from "../base/download.js";
import { plural } from "../base/format.js";
import { ink } from "../base/theme.js";
import { CanvasPen, fitted, outline, SvgPen } from "../plot/pens.js";
import { fetchChart } from "./curves.js";
import { drawChart } from "./picture.js";

const [WIDTH, HEIGHT, MARGIN] = [900, 480, 20];
const [LEGEND_COLUMNS, LEGEND_PITCH, MOST_IN_LEGEND] = [3, 20, 30];

/** Every point in the zoomed range. The columns are named as `tfwire export` names them. @param {string[]} tags */
export async function saveCsv(tags) {
  const { curves, x, zoom, thinned } = await fetchChart(tags, null);
  const [isGrouped, isSmoothed] = [Boolean(curves[0]?.count), curves.some(({ smoothed }) => smoothed) && !thinned];
  /** @type {[string, "step" | "value" | "x" | "wall" | "smoothed" | "low" | "high" | "count"][]} */
  const columns = [["step", "step"]];
  if (isGrouped) columns.push(["mean", "value"], ["low", "low"], ["high", "high"], ["count", "count"]);
  else columns.push(["wall_time", "wall"], ["value", "value"]);
  if (isSmoothed) columns.push(["smoothed", "smoothed"]);
  if (x !== "step" && x !== "wall") columns.push([x === "time" ? "seconds" : x.slice(4), "x"]);
  const lines = [csvLine([isGrouped ? "group" : "run", "tag", ...columns.map(([name]) => name)])];
  for (const curve of curves) {
    curve.x.forEach((place, at) => {
      if (zoom && !(zoom[0] <= place && place <= zoom[1])) return;
      lines.push(csvLine([curve.owner.name, curve.tag, ...columns.map(([, field]) => curve[field]?.[at])]));
    });
  }
  downloadCsv(tags.join("+") + (thinned ? "-thinned" : ""), lines);
}

/** @param {string[]} tags @param {import("./picture.js").Scaling} scaling @param {"png" | "svg"} format */
export async function savePicture(tags, scaling, format) {
  const chart = await fetchChart(tags, WIDTH);
  const listed = chart.curves.slice(0, MOST_IN_LEGEND);
  const unlisted = chart.curves.length - listed.length;
  const height = HEIGHT + MARGIN + Math.ceil((listed.length + Math.sign(unlisted)) / LEGEND_COLUMNS) * LEGEND_PITCH;
  const canvas = h("canvas");
  const pen = format === "png" ? new CanvasPen(canvas, WIDTH, height, 2) : new SvgPen(WIDTH, height);

  const [type, title] = [
    { color: ink("text"), size: 12 },
    { color: ink("text"), size: 15, bold: true },
  ];
  pen.area(outline({ left: 0, top: 0, right: WIDTH, bottom: height }), ink("card"));
  pen.text(fitted(tags.join(", "), WIDTH - 2 * MARGIN, title), MARGIN, 24, title);
  drawChart(pen, { left: MARGIN, top: 44, right: WIDTH - MARGIN, bottom: HEIGHT - 10 }, chart, scaling);
  const room = (WIDTH - 2 * MARGIN) / LEGEND_COLUMNS;
  /** @param {number} at */
  const placeOf = (at) => [
    MARGIN + (at % LEGEND_COLUMNS) * room,
    HEIGHT + 10 + Math.floor(at / LEGEND_COLUMNS) * LEGEND_PITCH,
  ];
  listed.forEach(({ name, color, dash, owner }, at) => {
    const [x, y] = placeOf(at);
    pen.line([x, y, x + 22, y], { color, dash, width: 2.5 });
    pen.text(fitted(owner.n ? `${name} (n=${owner.n})` : name, room - 40, type), x + 30, y, type);
  });
  const [x, y] = placeOf(listed.length);
  if (unlisted) pen.text(`and ${plural(unlisted, "more line")}`, x, y, type);

  const name = tags.join("+");
  if (pen instanceof SvgPen)
    download(name, "svg", new Blob([new XMLSerializer().serializeToString(pen.root)], { type: "image/svg+xml" }));
  else canvas.toBlob((blob) => blob && download(name, "png", blob));
}
