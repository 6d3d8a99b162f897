// The cards of histograms, images, audio, text and PR curves.

// Each shown run of a card, with its frames by step. Frames of one step are told apart by `at`.
async function loadSeries(source, view) {
  source.series ??= loadJson(source.frames).then((all) => all.map((frames) => {
    frames.sort((a, b) => a.step - b.step);
    frames.forEach((frame, n) => (frame.at = frame.step === frames[n - 1]?.step ? frames[n - 1].at + 1 / 1024 : frame.step));
    return frames;
  }));
  const series = (await source.series).map((frames, n) => ({ ...view.run(source.runs[n]), frames }));
  return series.filter((run) => run.isOn());
}

// A card with a slider over the steps. `show` gets each run with its latest frame up to the chosen step.
function steppedCard(source, view, body, show) {
  const output = h("output");
  const slider = h("input", { type: "range", min: 0, "aria-label": `Step of ${source.tag}` });
  let chosen = Infinity;
  let moments = [];
  slider.oninput = () => {
    chosen = moments[slider.value];
    redraw(body);
  };
  lazy(body, async () => {
    const series = await loadSeries(source, view);
    moments = [...new Set(series.flatMap(({ frames }) => frames.map(({ at }) => at)))].sort((a, b) => a - b);
    const index = Math.max(0, moments.findLastIndex((moment) => moment <= chosen));
    Object.assign(slider, { max: moments.length - 1, value: index, disabled: moments.length < 2 });
    const step = Math.floor(moments[index]);
    output.textContent = `step ${formatCount(step)}`;
    const latest = series.map((run) => ({ ...run, frame: run.frames.findLast(({ at }) => at <= moments[index]) }));
    await show(latest.filter(({ frame }) => frame), step);
  });
  return card(source.tag, growButton(), h("div.row.stepper", slider, output), body);
}

// A figure for each run, holding what `content` makes of its frame.
const galleryCard = (kind, content) => (source, view) => {
  const body = h(`div.frames.${kind}`);
  return steppedCard(source, view, body, (runs, step) => fill(body, runs.map((run) => {
    const remarks = [run.frame.step !== step && `step ${formatCount(run.frame.step)}`, run.frame.reduced && "reduced"];
    const caption = h("figcaption.row", named(run), remarks.map((text) => text && h("span.badge", text)));
    return h("figure", caption, content(run.frame));
  })));
};

function picture(url) {
  const broken = h("p.soft", "Not a readable image");
  if (!url) return broken;
  const zoom = document.getElementById("zoom");
  zoom.onclick = () => zoom.close();
  const image = h("img", {
    src: url,
    alt: "Logged image",
    onload() {
      image.style.setProperty("--aspect", image.naturalWidth / image.naturalHeight);
      image.classList.toggle("coarse", image.naturalHeight < 200);
    },
    onerror: () => image.replaceWith(broken),
    onclick: () => fill(zoom, image.cloneNode()).showModal(),
  });
  return image;
}

function prCard(source, view) {
  const body = h("div.chart");
  return steppedCard(source, view, body, (runs) => {
    const traces = runs.map(({ color, frame }) => ({
      x: frame.recall,
      y: frame.precision,
      mode: new Set(frame.recall).size > 1 ? "lines" : "lines+markers",
      line: { color, width: 1.6 },
    }));
    const axis = (title) => ({ range: [0, 1.02], title: axisTitle(title) });
    return plot(body, traces, { xaxis: axis("recall"), yaxis: axis("precision") }, ({ points }) => [
      points.map(({ curveNumber, pointIndex }) => {
        const { frame, ...run } = runs[curveNumber];
        return [named(run), ...[frame.thresholds, frame.precision, frame.recall].map((list) => formatNumber(list[pointIndex]))];
      }),
      ["", "threshold", "precision", "recall"],
    ]);
  });
}

// One run's histograms as ridges, the latest in front, each scaled to its own highest bin.
function histogramCard(source, view) {
  const select = h("select", { "aria-label": `Run of ${source.tag}`, onchange: () => redraw(body) });
  const swatch = h("span.dot");
  const body = lazy(h("div.chart"), async () => {
    const series = await loadSeries(source, view);
    const run = series.find(({ name }) => name === select.value) ?? series[0];
    if (!run) return;
    swatch.style.setProperty("--color", run.color);
    fill(select, series.map(({ name }) => h("option", { value: name, selected: name === run.name }, name)));
    const frames = run.frames.filter(({ range }) => range);
    const rise = Math.max(1.6, frames.length / 4) / 200;
    const traces = frames.flatMap(({ range: [low, high], heights }, row) => {
      const x = [low, ...heights.map((_, bin) => low + ((bin + 0.5) / heights.length) * (high - low)), high];
      const ridge = { x, y: [0, ...heights, 0].map((height) => height * rise - row), mode: "lines", fill: "toself" };
      const tint = translucent(run.color, 0.12 + (0.5 * (row + 1)) / frames.length);
      return [
        { ...ridge, fillcolor: themed("card"), line: { width: 0 }, hoverinfo: "skip" },
        { ...ridge, fillcolor: tint, line: { color: run.color, width: 1 }, hoveron: "points", meta: row },
      ];
    });
    const rows = [...frames.keys()].filter((row) => (frames.length - 1 - row) % Math.ceil(frames.length / 6) === 0);
    const ticks = { tickvals: rows.map((row) => -row), ticktext: rows.map((row) => formatCount(frames[row].step)) };
    const annotations = frames.length ? [] : [{ text: "No finite values", showarrow: false, xref: "paper", yref: "paper" }];
    await plot(body, traces, { yaxis: { ...ticks, zeroline: false, title: axisTitle("step") }, annotations }, ({ points }) => {
      const { step, range, count } = frames[points[0].data.meta];
      return [[[step, count, ...range].map(formatNumber)], ["step", "values", "from", "to"]];
    });
  });
  return card(source.tag, growButton(), h("div.row", swatch, select), body);
}

// By kind: the heading, what makes a card, and whether cards need more width.
const FRAME_KINDS = {
  histograms: ["Histograms", histogramCard],
  images: ["Images", galleryCard("images", ({ urls }) => urls.map(picture)), true],
  audio: ["Audio", galleryCard("audio", ({ clips }) => clips.map(({ url, label }) =>
    [label && h("p", label), h("audio", { controls: true, src: url })])), true],
  text: ["Text", galleryCard("text", ({ text }) => h("pre", text)), true],
  pr_curves: ["PR curves", prCard],
};
