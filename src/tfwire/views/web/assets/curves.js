// The chart of one scalar tag.

const COLUMNS = ["step", "time", "value", "mean", "count", "low", "high"];
const TIME_UNITS = [[" d", 86400], [" h", 3600], [" min", 60], [" s", 1]];
const TIP_ROWS = 12;

// The columns of each curve, for a chart's runs or its groups.
async function loadCurves({ owners, sizes, points }) {
  const numbers = await loadNumbers(points);
  const total = sizes.reduce((sum, size) => sum + size);
  let start = 0;
  return owners.map((owner, at) => {
    const curve = { owner };
    COLUMNS.slice(0, numbers.length / total).forEach((name, column) => {
      curve[name] = numbers.subarray(column * total + start, column * total + start + sizes[at]);
    });
    start += sizes[at];
    return curve;
  });
}

// TensorBoard's debiased moving average. A point of a thinned curve stands for `count` values with that `mean`.
function smoothed({ value, mean, count }, weight) {
  if (!weight) return value;
  let sum = 0;
  let mass = 0;
  return value.map((own, at) => {
    if (count[at] && Number.isFinite(mean[at])) {
      const kept = weight ** count[at];
      sum = sum * kept + mean[at] * (1 - kept);
      mass = mass * kept + (1 - kept);
    }
    return Number.isFinite(own) && mass ? sum / mass : own;
  });
}

// The stretches of a curve that a line joins, as lists of rows. A restart or a value with no place ends one.
function stretches(curve, fits, skips = () => false) {
  const found = [[]];
  curve.step.forEach((step, at) => {
    if ((step < curve.step[at - 1] || !fits(at)) && found.at(-1).length) found.push([]);
    if (fits(at) && !skips(at)) found.at(-1).push(at);
  });
  return found.filter((rows) => rows.length);
}

const along = (parts, column) => parts.flatMap((rows) => [...rows.map((at) => column[at]), NaN]);

function curveTraces({ curve, x, y, color }, { smoothing, log }) {
  const fits = (value) => Number.isFinite(value) && !(log && value <= 0);
  const line = (parts, values, style) => ({ x: along(parts, x), y: along(parts, values), mode: "lines", ...style });
  const skips = (at) => smoothing && !curve.count[at];
  const parts = stretches(curve, (at) => fits(y[at]), skips);
  const front = [line(parts, y, { line: { color, width: 1.6 } })];
  const behind = [];
  if (curve.low) {
    const [low, high] = [curve.low, curve.high].map((edge) => smoothed({ value: edge, mean: edge, count: curve.count }, smoothing));
    const bands = stretches(curve, (at) => fits(low[at]) && fits(high[at]), skips);
    const outline = (there, back) =>
      bands.flatMap((rows) => [...rows.map((at) => there[at]), ...rows.toReversed().map((at) => back[at]), NaN]);
    const fill = { mode: "none", fill: "toself", fillcolor: translucent(color, 0.18), hoverinfo: "skip" };
    behind.push({ x: outline(x, x), y: outline(low, high), ...fill });
  } else if (smoothing) {
    const faint = { line: { color: translucent(color, 0.2), width: 1 }, hoverinfo: "skip" };
    behind.push(line(stretches(curve, (at) => fits(curve.value[at])), curve.value, faint));
  }
  const alone = parts.filter((rows) => rows.length === 1);
  if (alone.length) front.push(line(alone, y, { mode: "markers", marker: { color, size: 6 } }));
  const lost = [...x.filter((_, at) => !Number.isFinite(curve.value[at]))];
  const marker = { color, symbol: "triangle-up", size: 9 };
  if (lost.length) front.push({ x: lost, y: lost.map(() => 0.97), yaxis: "y2", mode: "markers", marker });
  return { front, behind };
}

// Each line's point nearest to the pointer, for the lines that are nearest to it.
function curveTip(lines, view, { xvals: [across], yvals: [up] }) {
  const points = lines.map((line) => {
    const at = line.x.reduce((best, x, row) => (Math.abs(x - across) <= Math.abs(line.x[best] - across) ? row : best), 0);
    return { ...line, at, distance: Math.abs((view.log ? Math.log10(line.y[at]) : line.y[at]) - up) || 0 };
  });
  const nearest = points.sort((a, b) => a.distance - b.distance).slice(0, TIP_ROWS);
  const header = ["", view.smoothing && "smoothed", view.grouped ? "mean" : "value", view.grouped && "range", "step"];
  const rows = nearest.sort((a, b) => b.y[b.at] - a.y[a.at]).map(({ curve, y, at, ...owner }) => [
    named(owner),
    formatNumber(y[at]),
    formatNumber(curve.value[at]),
    curve.low && `${formatNumber(curve.low[at])} – ${formatNumber(curve.high[at])}`,
    formatCount(curve.step[at]),
  ]);
  const used = (cells) => cells.filter((_, at) => !at || header[at]);
  return [rows.map(used), used(header)];
}

function curveCard(chart, view) {
  const remarks = h("span.row.remarks");
  const key = legend([]);
  const element = lazy(h("div.chart"), async () => {
    const source = view.grouped ? chart.groups : chart.runs;
    const owners = view.owners();
    const curves = (await (source.curves ??= loadCurves(source))).filter(({ owner }) => owners[owner].isOn());
    const longest = view.x === "time" ? highest(curves.map(({ time }) => highest(time))) : 0;
    const [suffix, unit] = view.x === "time" ? (TIME_UNITS.find(([, size]) => longest >= 3 * size) ?? TIME_UNITS[3]) : ["", 1];
    const lines = curves.map((curve) => ({
      ...owners[curve.owner],
      curve,
      x: curve[view.x].map((x) => x / unit),
      y: smoothed(curve, view.smoothing),
    }));

    const kept = source.sizes.reduce((sum, size) => sum + size);
    const has = (test) => curves.some(({ value }) => value.some(test));
    fill(
      remarks,
      has(Number.isNaN) && h("span.badge.bad", "▲ NaN"),
      has((value) => Math.abs(value) === Infinity) && h("span.badge.bad", "▲ inf"),
      view.log && has((value) => value <= 0) && h("span.badge", { title: "A log scale has no place for them" }, "≤ 0 hidden"),
      kept < source.logged && h("span.badge", { title: `${formatCount(kept)} of ${plural(source.logged, "point")}` }, "thinned"),
    );
    // The list at the side is the legend, unless only a few of its runs are here.
    const isFew = lines.length <= 3 && lines.length < owners.filter((owner) => owner.isOn()).length;
    fill(key, isFew && lines.map(named));
    const traces = lines.map((line) => curveTraces(line, view));
    await plot(element, [...traces.flatMap(({ behind }) => behind), ...traces.flatMap(({ front }) => front)], {
      xaxis: { ...CROSSHAIR, type: "linear", ticksuffix: suffix, exponentformat: "SI", zeroline: false },
      yaxis: { type: view.log ? "log" : "linear", minorloglabels: "complete" },
      yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
      hovermode: "x",
      hoverdistance: -1,
      // Zoom lasts until the axes change.
      uirevision: `${view.x} ${suffix} ${view.log}`,
    }, (event) => curveTip(lines, view, event));
  });
  return card(chart.tag, [remarks, growButton()], element, key);
}
