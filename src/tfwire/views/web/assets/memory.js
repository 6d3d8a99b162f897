// The section on memory records.

const POOL_ROWS = 8;
const MARKED_STEPS = 60;
const peakText = (size, exact) => `${exact ? "" : "at least "}${formatBytes(size)}`;
const isNamed = (owner) => owner !== "(unknown)" && owner !== "(other)";

// The colour of each owner among the first few, and grey for all others.
function ownerColors(owners) {
  const colors = new Map(owners.filter(isNamed).slice(0, palette.length - 1).map((owner, at) => [owner, palette[at]]));
  return (owner) => colors.get(owner) ?? palette.at(-1);
}

const listColumn = (name, field) => ({ name, value: (row) => row[field].join(", ") });

function holderTable(holders) {
  const total = holders.reduce((sum, { bytes }) => sum + bytes, 0);
  return table([
    { name: "owner", value: (row) => row.owner },
    bytesColumn("size", (row) => row.bytes),
    { name: "share", value: (row) => row.bytes / total, show: percent, number: true, sign: -1 },
    { name: "buffers", value: (row) => row.buffers || null, number: true, sign: -1 },
    listColumn("shapes", "shapes"),
    listColumn("passed on by", "passed_to"),
  ], holders, { name: "size", sign: -1 });
}

function timelineCard(allocator, colorOf, isText) {
  const { timeline, steps, peak_bytes: peak } = allocator;
  const [unit, length] = byteUnit(peak);
  const order = isText ? "line of the log" : "event";
  const tint = (owner) => translucent(colorOf(owner), owner === "(other)" ? 0.4 : 0.9);
  let byTime = false;
  const element = lazy(h("div.chart.tall"), () => {
    const x = byTime ? timeline.times : timeline.positions;
    const traces = timeline.owners.map(([owner, levels]) => ({
      x,
      y: levels.map((size) => size / length),
      stackgroup: "owners",
      mode: "lines",
      line: { shape: "hv", width: 0 },
      fillcolor: tint(owner),
    }));
    const marked = steps.filter((step, at) => at % Math.ceil(steps.length / MARKED_STEPS) === 0 && !(byTime && step.time === null));
    const place = (step) => (byTime ? step.time : step.position);
    const rule = { type: "line", yref: "paper", y0: 0, y1: 1, layer: "below", line: { color: themed("soft"), width: 0.6, dash: "dot" } };
    const label = { yref: "paper", y: 1, xanchor: "left", yanchor: "bottom", showarrow: false };
    const annotations = byTime ? [] : marked.filter((_, at) => at % Math.ceil(marked.length / 12) === 0)
      .map((step) => ({ ...label, x: place(step), text: formatCount(step.number) }));
    if (annotations.length) annotations.push({ ...label, xref: "paper", x: 0, xanchor: "right", text: "step" });
    const peakAt = byTime ? allocator.peak_time : allocator.peak_position;
    const text = themed("text");
    const side = (peakAt ?? x[0]) > (x[0] + x.at(-1)) / 2 ? "right" : "left";
    annotations.push({ x: peakAt ?? x[0], y: peak / length, text: `peak ${peakText(peak, allocator.exact)}`, showarrow: false,
      xanchor: side, yanchor: "bottom", yshift: 4, font: { color: text, size: 12 }, bgcolor: themed("card") });
    traces.push({ x: [peakAt], y: [peak / length], mode: "markers", marker: { color: text, size: 7 }, hoverinfo: "skip" });
    const level = { type: "line", xref: "paper", x0: 0, x1: 1, y0: peak / length, y1: peak / length, line: { color: text, width: 0.6 } };
    // Setting up and tracing can take most of a log while holding next to nothing.
    const busy = x[timeline.total.findIndex((size) => size > peak / 50)];
    const range = busy - x[0] > (x.at(-1) - x[0]) / 4 && [busy - (x.at(-1) - busy) / 30, x.at(-1)];
    const title = axisTitle((byTime ? "seconds" : order) + (range ? " (double-click for the start-up too)" : ""));
    return plot(element, traces, {
      xaxis: { ...CROSSHAIR, ...(range && { range }), title, showgrid: false, zeroline: false, exponentformat: "SI" },
      yaxis: { ticksuffix: ` ${unit}`, range: [0, (1.1 * peak) / length] },
      margin: { l: 40, r: 10, t: 22, b: 24 },
      shapes: [...marked.map((step) => ({ ...rule, x0: place(step), x1: place(step) })), level],
      annotations,
      hovermode: "x",
      hoverdistance: -1,
    }, ({ points: [{ pointIndex: at }] }) => [
      timeline.owners.toReversed().filter(([, levels]) => levels[at])
        .map(([name, levels]) => [named({ name, color: tint(name) }), formatBytes(levels[at])]),
      [`${order} ${formatCount(timeline.positions[at])}`, formatBytes(timeline.total[at])],
    ]);
  });
  const axes = timeline.times && choice("Horizontal axis", [[false, "In order"], [true, "Time"]], false, (value) => {
    byTime = value;
    redraw(element);
  });
  return card("Use over time", axes, element, legend(timeline.owners.map(([name]) => ({ name, color: tint(name) }))));
}

function growthCard({ steps, growth, like_steps: compared, peak_bytes: peak }) {
  const [unit, length] = byteUnit(peak);
  const lines = [["peak_bytes", "highest in the step", palette[0]], ["start_bytes", "held when it begins", palette[1]]];
  const chart = steps.length > 1 && lazy(h("div.chart"), (element) => plot(element, lines.map(([field, , color]) => ({
    x: steps.map(({ number }) => number),
    y: steps.map((step) => step[field] / length),
    mode: steps.length > MARKED_STEPS ? "lines" : "lines+markers",
    line: { color, width: 1.6 },
  })), {
    xaxis: { title: axisTitle("step"), zeroline: false, ...(steps.length < 12 && { dtick: 1 }) },
    yaxis: { ticksuffix: ` ${unit}`, rangemode: "tozero" },
    hovermode: "x",
  }, ({ points: [{ pointIndex: at }] }) =>
    [lines.map(([field, name, color]) => [named({ name, color }), formatBytes(steps[at][field])]), [`step ${steps[at].number}`, ""]]));
  const leaks = growth.length > 0 && table([
    { name: "owner", value: (row) => row.owner },
    bytesColumn("each step", (row) => row.bytes_per_step),
    bytesColumn("held", (row) => row.held_bytes),
    listColumn("shapes", "shapes"),
    listColumn("passed on by", "passed_to"),
  ], growth);
  const verdict = compared ? `Nothing recorded grows across ${formatCount(compared)} like steps.` : "There are too few like steps to tell a leak.";
  return card("Growth", null, leaks || h("p.soft", verdict), chart && [chart, legend(lines.map(([, name, color]) => ({ name, color })))]);
}

function allocatorDetails(allocator, isText) {
  const { peak_bytes: peak, exact, holders, growth, timeline } = allocator;
  const colorOf = ownerColors(timeline.owners.map(([owner]) => owner));
  const scopeColor = (scope) => colorOf(holders.find(({ owner }) => `${owner}/`.startsWith(`${scope}/`))?.owner);
  const leaked = growth.reduce((sum, row) => sum + row.bytes_per_step, 0);
  const part = (label, size) => [label, formatBytes(size), `${percent(size / peak)} of the peak`];
  const trend = allocator.like_steps ? ["None", `over ${plural(allocator.like_steps, "like step")}`] : ["Not known", "too few like steps"];
  return [
    tiles([
      ["Peak", peakText(peak, exact), `${plural(peak, "byte")}, ${exact ? "exact" : "a lower bound"}`],
      ["Growth", ...(leaked ? [`+${formatBytes(leaked)}`, "in each step", true] : trend)],
      part("Scratch space", allocator.scratch_bytes),
      part("Padding", allocator.padding_bytes),
    ]),
    allocator.notes.map((note) => h("p.soft", note)),
    timeline.positions.length > 1 && timelineCard(allocator, colorOf, isText),
    peak > 0 && card("Holders at the peak", h("span.soft", "Click to zoom"), icicle(allocator.scopes, peak, exact ? "peak" : "peak, at least", scopeColor), holderTable(holders)),
    growthCard(allocator),
  ];
}

// The pool from its lowest address on, in rows like a text, and the request at the same scale below it.
function poolMap(failure, colorOf) {
  const pool = failure.in_use_bytes + failure.free_bytes;
  const chunks = failure.chunks.length ? failure.chunks : [...failure.map].map((sign) => [0, (pool || 100) / 100, sign === "_" ? null : "(unknown)"]);
  let total = 0;
  const starts = chunks.map(([, size]) => (total += size) - size);
  const rowBytes = total / POOL_ROWS;
  const pitch = 28;
  const canvas = lazy(h("canvas.pool"), () => {
    const width = canvas.clientWidth;
    Object.assign(canvas, { width: width * devicePixelRatio, height: canvas.clientHeight * devicePixelRatio });
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const [hole, edge, text] = [themed("hole"), themed("card"), themed("text")];
    Object.assign(pen, { font: `12px ${getComputedStyle(canvas).fontFamily}`, textAlign: "center", textBaseline: "middle" });
    chunks.forEach(([region, size, owner], at) => {
      const [start, stop] = [starts[at] / rowBytes, (starts[at] + size) / rowBytes];
      for (let row = Math.floor(start + 1e-9); row < stop - 1e-9; row++) {
        const left = Math.max(0, start - row) * width;
        const length = Math.min(1, stop - row) * width - left;
        const box = (color, ...place) => ((pen.fillStyle = color), pen.fillRect(...place));
        box(owner === null ? hole : colorOf(owner), left, row * pitch, length, pitch - 4);
        if (length > 4 && row <= start + 1e-9 && failure.chunks.length) box(edge, left, row * pitch, 1, pitch - 4);
        if (at && region !== chunks[at - 1][0] && row <= start + 1e-9) box(text, left, row * pitch - 2, 2, pitch);
        pen.fillStyle = text;
        if (owner === null && length > 110) pen.fillText(`${formatBytes(size)} hole`, left + length / 2, row * pitch + pitch / 2 - 2);
      }
    });
  });
  canvas.onmouseleave = hideTip;
  canvas.onmousemove = (event) => {
    const offset = (Math.floor(event.offsetY / pitch) + event.offsetX / canvas.clientWidth) * rowBytes;
    const [, size, owner] = chunks[Math.max(0, starts.findLastIndex((start) => start <= offset))];
    showTip(event, [[owner ?? "hole", failure.chunks.length ? formatBytes(size) : ""]]);
  };
  const owners = [...new Set([...failure.holders.map(({ owner }) => owner), "(unknown)"])];
  const colored = owners.filter((owner) => colorOf(owner) !== palette.at(-1)).map((name) => ({ name, color: colorOf(name) }));
  const grey = chunks.some(([, , owner]) => owner !== null && colorOf(owner) === palette.at(-1));
  const key = [...colored, grey && { name: colored.length ? "other" : "in use", color: palette.at(-1) }, { name: "hole", color: "var(--hole)" }];
  if (chunks.at(-1)[0] !== chunks[0][0]) key.push({ name: "start of a region, which no buffer can span", color: "var(--text)" });
  const rows = failure.requested_bytes / rowBytes;
  const scale = (failure.chunks.length || pool) && `A row is ${formatBytes(rowBytes)}` + (rows ? `, so the request needs a hole of ${Number(rows.toPrecision(2))} rows` : "");
  return card("Map of the pool", scale && h("span.soft", scale), canvas, legend(key.filter(Boolean)));
}

function failureDetails(failure, number, all) {
  const figures = { requested_bytes: "Asked for", in_use_bytes: "In use", free_bytes: "Free", largest_hole_bytes: "Largest hole", limit_bytes: "Limit" };
  const colorOf = ownerColors(failure.holders.map(({ owner }) => owner));
  const cause = failure.cause && h("span.badge.bad", failure.cause.replace("_", " "));
  return [
    h("h2.row", `Out of memory on ${failure.allocator}`, cause),
    all.length > 1 && h("p", failure.answer),
    tiles(Object.entries(figures).map(([field, label]) => failure[field] !== null && [label, formatBytes(failure[field])])),
    (failure.chunks.length > 0 || failure.map) && poolMap(failure, colorOf),
    failure.holders.some(({ owner }) => isNamed(owner)) && card("Holders at the failure", null, holderTable(failure.holders)),
  ];
}

function memoryDetails({ answer, notes, failures, allocators, is_text: isText }, { finding }) {
  const body = h("section.part");
  function show(allocator) {
    forget(body);
    fill(body, allocatorDetails(allocator, isText));
  }
  const options = allocators.map(({ name, peak_bytes: peak, exact }) => h("option", `${name}: ${peakText(peak, exact)}`));
  const select = h("select", { "aria-label": "Allocator", onchange: () => show(allocators[select.selectedIndex]) }, options);
  if (allocators.length) show(allocators[0]);
  return [
    h(finding ? "div.card.answer.alarm" : "div.card.answer", answer.map((paragraph) => h("p", paragraph))),
    notes.map((note) => h("p.soft", note)),
    failures.map(failureDetails),
    allocators.length > 0 && [h("h2.row", "Allocator ", allocators.length > 1 ? select : h("span.soft", allocators[0].name)), body],
  ];
}

function memorySection(items) {
  const describe = ({ bytes, exact, finding }) => [bytes !== null && peakText(bytes, exact), finding && h("span.badge.bad", finding)];
  return picker("Memory records", items, describe, memoryDetails);
}
