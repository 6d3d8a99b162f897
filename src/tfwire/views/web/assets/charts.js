// Drawing when in view, and what all of plotly's charts share.

// By element: how to draw it, whether it is in view and whether it must be drawn anew.
const drawings = new Map();
let isDrawing = false;

const viewport = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) Object.assign(drawings.get(target) ?? {}, { inView: isIntersecting });
  drawStale();
}, { rootMargin: "200px" });

const sizes = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const drawing = drawings.get(target);
    if (drawing && target.clientWidth && target.clientWidth !== drawing.width) drawing.stale = true;
  }
  drawStale();
});

function lazy(element, draw) {
  drawings.set(element, { draw, stale: true, inView: false });
  viewport.observe(element);
  return element;
}

// One at a time, and with a pause after each, so that the page shows it and answers the user.
async function drawStale() {
  if (isDrawing) return;
  isDrawing = true;
  const next = () => [...drawings].find(([element, { inView, stale }]) => inView && stale && element.clientWidth);
  for (let found; (found = next()); ) {
    const [element, drawing] = found;
    Object.assign(drawing, { stale: false, width: element.clientWidth });
    element.setAttribute("aria-busy", true);
    await (async () => drawing.draw(element))().catch(reportError);
    element.setAttribute("aria-busy", false);
    if (element.matches(".chart, canvas")) sizes.observe(element);
    await new Promise((resume) => setTimeout(resume));
  }
  isDrawing = false;
}

function redraw(within, selector = "*") {
  for (const [element, drawing] of drawings) drawing.stale ||= within.contains(element) && element.matches(selector);
  drawStale();
}

function forget(within) {
  for (const element of [...drawings.keys()].filter((one) => within.contains(one))) {
    drawings.delete(element);
    viewport.unobserve(element);
    sizes.unobserve(element);
    if (element.data) Plotly.purge(element);
  }
}

// A colour of the style sheet, as the current theme has it.
function themed(name) {
  tip.style.outlineColor = `var(--${name})`;
  return getComputedStyle(tip).outlineColor;
}

const translucent = (color, alpha) => color + Math.round(255 * alpha).toString(16).padStart(2, "0");

// Draws the traces. `hover` turns plotly's event into the rows and header of a tip; plotly's own would read markup.
async function plot(element, traces, { xaxis, yaxis, ...layout }, hover) {
  const [soft, line] = [themed("soft"), themed("sunk")];
  const axis = { gridcolor: line, zerolinecolor: themed("line"), automargin: true, ticklabelstandoff: 3, exponentformat: "e" };
  const isNew = !element.data;
  element.hover = hover;
  await Plotly.react(element, traces.map((trace) => ({ hoverinfo: "none", ...trace })), {
    width: element.clientWidth,
    height: element.clientHeight,
    margin: { l: 40, r: 10, t: 6, b: 24 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { color: soft, size: 11, family: getComputedStyle(element).fontFamily },
    showlegend: false,
    hovermode: "closest",
    xaxis: { ...axis, showspikes: false, spikecolor: soft, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...layout,
  }, { displayModeBar: false, showTips: false, typesetMath: false });
  if (!isNew) return;
  element.on("plotly_hover", (data) => data.event && showTip(data.event, ...element.hover(data)));
  element.on("plotly_unhover", hideTip);
  element.addEventListener("mouseleave", hideTip);
}

const CROSSHAIR = { showspikes: true, spikemode: "across", spikesnap: "cursor", spikethickness: -1, spikedash: "dot" };
const axisTitle = (text) => ({ text, standoff: 6, font: { size: 11 } });

// `scopes` has a [name, parent, bytes] for each, parents first. A click zooms in.
function icicle(scopes, total, rootLabel, colorOf) {
  const escape = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const nodes = [["", null, total], ...scopes];
  const ids = new Map(nodes.map(([name], at) => [name, `n${at}`]));
  const inner = new Set(scopes.map(([, parent]) => parent));
  const depth = highest(nodes.map(([name]) => name.split("/").length));
  const element = h("div.chart");
  element.style.height = `${46 * Math.min(depth + 1, 7)}px`;
  return lazy(element, () => plot(element, [{
    type: "icicle",
    ids: nodes.map(([name]) => ids.get(name)),
    parents: nodes.map(([, parent]) => ids.get(parent) ?? ""),
    labels: nodes.map(([name, parent]) => escape(name.slice(parent ? parent.length + 1 : 0).slice(0, 60) || rootLabel)),
    text: nodes.map(([, , size]) => formatBytes(size)),
    values: nodes.map(([, , size]) => size),
    branchvalues: "total",
    maxdepth: 7,
    tiling: { orientation: "v", pad: 1 },
    leaf: { opacity: 1 },
    textposition: "middle center",
    textfont: { color: themed("text"), size: 12 },
    pathbar: { visible: false },
    marker: {
      colors: nodes.map(([name]) => (name ? translucent(colorOf(name), inner.has(name) ? 0.24 : 0.46) : themed("sunk"))),
      line: { color: themed("card"), width: 1 },
    },
  }], { margin: { l: 0, r: 0, t: 0, b: 0 }, uniformtext: { minsize: 11, mode: "hide" } }, ({ points }) => {
    const [name, , size] = nodes[Number(points[0].id.slice(1))];
    return [[[name || rootLabel, formatBytes(size), percent(size / total)]]];
  }));
}
