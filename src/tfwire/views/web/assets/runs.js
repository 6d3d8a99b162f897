// The section on logs: the list of runs, the controls, and the cards that they act on.

// Charts with more lines are slow and say little, so the other runs start switched off.
const FIRST_RUNS = 100;
const TABLE_TAGS = 40;

// What the controls have chosen. Runs and groups are both given as { name, color, runs, isOn }.
function makeView(logs) {
  const on = logs.runs.map((_, number) => number < FIRST_RUNS || logs.grouped);
  const owner = ({ name, color }, runs) =>
    ({ name: name === "." ? "(top folder)" : name, color, runs, isOn: () => runs.some((run) => on[run]) });
  const runs = logs.runs.map((run, number) => owner(run, [number]));
  const groups = logs.groups.map((group) => owner(group, group.runs));
  const groupOf = new Map(groups.flatMap((group) => group.runs.map((run) => [run, group])));
  const view = { on, smoothing: 0, log: false, x: "step", grouped: logs.grouped, matches: () => true };
  view.owners = () => (view.grouped ? groups : runs);
  view.run = (number) => (view.grouped ? { ...runs[number], color: groupOf.get(number).color } : runs[number]);
  return view;
}

function runList(view, changed) {
  const heading = h("h3");
  const list = h("div.list");
  let matches = () => true;
  let items = [];
  const listed = () => view.owners().filter(({ name }) => matches(name));

  function set(owners, isOn) {
    for (const { runs } of owners) for (const run of runs) view.on[run] = isOn;
    mark();
    changed();
  }

  function mark() {
    for (const [owner, box] of items) box.checked = owner.isOn();
    const count = view.owners().filter((owner) => owner.isOn()).length;
    heading.textContent = `${view.grouped ? "Groups" : "Runs"} ${formatCount(count)} of ${formatCount(view.owners().length)}`;
  }

  function draw() {
    items = listed().map((owner) => [owner, h("input", { type: "checkbox", onchange: (e) => set([owner], e.target.checked) })]);
    fill(list, items.map(([owner, box]) => {
      const only = () => (view.on.fill(false), set([owner], true));
      return h(
        "label.row.item",
        { "--color": owner.color },
        box,
        label(owner.name),
        view.grouped && h("span.badge", plural(owner.runs.length, "run")),
        h("button.link.end", { onclick: only }, "only"),
      );
    }));
    mark();
  }

  draw();
  const all = h("button.link.end", { onclick: () => set(listed(), true) }, "All");
  const none = h("button.link", { onclick: () => set(listed(), false) }, "None");
  const filter = searchBox("Filter runs", (test) => ((matches = test), draw()));
  return { elements: [h("div.row", heading, all, none), filter, list], draw };
}

function runTable(logs, view) {
  const order = {};
  const differs = ({ values }) => new Set(values.filter((value) => value !== null)).size > 1 || values.includes(null);
  const shared = logs.hparams.filter((hparam) => !differs(hparam)).map(({ name, values }) => `${name} = ${values[0]}`);
  return lazy(h("div.card.runs"), (element) => {
    const rows = [...logs.runs.keys()].filter((run) => view.on[run]);
    const charts = logs.charts.filter(({ tag, runs }) => view.matches(tag) && runs.owners.some((run) => view.on[run]));
    const hparams = logs.hparams.filter((hparam) => differs(hparam) && rows.some((run) => hparam.values[run] !== null));
    const columns = [
      { name: "run", value: (run) => view.run(run).name, show: (_, run) => named(view.run(run)) },
      ...hparams.map(({ name, values }, at) => {
        const number = values.every((value) => value === null || typeof value === "number");
        return { name, value: (run) => values[run], show: String, number, divided: !at };
      }),
      ...charts.slice(0, TABLE_TAGS).map(({ tag, runs }, at) => {
        const values = new Map(runs.owners.map((run, n) => [run, Number(runs.lasts[n])]));
        return { name: tag, value: (run) => values.get(run), number: true, divided: !at };
      }),
    ];
    const filled = rows.filter((run) => columns.slice(1).some(({ value }) => value(run) != null));
    const more = charts.length > TABLE_TAGS ? ` These are ${TABLE_TAGS} of ${plural(charts.length, "tag")}; search for others.` : "";
    fill(
      element,
      table(columns, filled.length ? filled : rows, order),
      charts.length > 0 && h("p.soft", `A tag's column has its last value.${more}`),
      shared.length > 0 && h("p.soft", `In every run: ${shared.join(", ")}`),
    );
  });
}

function toolbar(logs, view, filtered, restyled, regrouped) {
  const output = h("output", "0");
  const slider = h("input", { type: "range", min: 0, max: 0.99, step: 0.01, value: 0, "aria-label": "Smoothing" });
  slider.oninput = () => ((output.textContent = view.smoothing = Number(slider.value)), restyled());
  const option = (purpose, name, options, changed) => choice(purpose, options, view[name], (value) => ((view[name] = value), changed()));
  return h("div.row.toolbar", searchBox("Search tags", (test) => ((view.matches = test), filtered())), logs.charts.length > 0 && [
    h("label.row", h("span.soft", "Smoothing"), slider, output),
    option("Scale", "log", [[false, "Linear"], [true, "Log"]], restyled),
    option("Horizontal axis", "x", [["step", "Step"], ["time", "Time"]], restyled),
    logs.groups.length > 0 && option("Lines", "grouped", [[false, "Runs"], [true, "Seed groups"]], regrouped),
  ]);
}

function runsSection(logs) {
  const view = makeView(logs);
  // Each card with its tag and runs, by which it is shown or hidden.
  const cards = [];
  const filterable = (element, tag, runs) => (cards.push({ element, tag, runs }), element);

  const prefixes = Map.groupBy(logs.charts.toSorted((a, b) => byName(a.tag, b.tag)), ({ tag }) => tag.match(/^[^/]*\/|/)[0]);
  const curves = [...prefixes].sort(([a], [b]) => byName(a, b)).map(([prefix, charts]) => h(
    "details.prefix",
    { open: true },
    h("summary", prefix || "Top level"),
    h("div.cards", charts.map((chart) => filterable(curveCard(chart, view), chart.tag, chart.runs.owners))),
  ));
  const parts = [
    ["Curves", curves.length > 0 && h("div.prefixes", curves)],
    ["Table of runs", logs.charts.length + logs.hparams.length > 0 && runTable(logs, view)],
    ...Object.entries(FRAME_KINDS).map(([kind, [title, makeCard, roomy]]) => [title, logs.frames[kind] && h(
      roomy ? "div.cards.roomy" : "div.cards",
      logs.frames[kind].map((source) => filterable(makeCard(source, view), source.tag, source.runs)),
    )]),
  ].filter(([, body]) => body).map(([title, body]) => {
    const element = h("section.part", { "aria-label": title }, h("h2", title), body);
    const count = h("span.soft.end");
    return { element, count, jump: h("button.row.item", { onclick: () => element.scrollIntoView() }, title, count) };
  });

  const nothing = h("p.empty", parts.length ? "Nothing matches the search and the chosen runs." : "These logs hold nothing to draw.");
  const shown = (within) => within.querySelectorAll(".card:not([hidden])").length;
  function filter() {
    for (const { element, tag, runs } of cards) element.hidden = !(view.matches(tag) && runs.some((run) => view.on[run]));
    for (const group of curves) {
      group.hidden = !shown(group);
      group.style.setProperty("--cards", shown(group));
    }
    for (const { element, count, jump } of parts) {
      element.hidden = jump.hidden = !shown(element);
      count.textContent = element.querySelector(".cards") ? formatCount(shown(element)) : "";
    }
    nothing.hidden = cards.length ? cards.some(({ element }) => !element.hidden) : parts.length > 0;
  }

  const runs = runList(view, () => (filter(), redraw(main)));
  const controls = toolbar(
    logs,
    view,
    () => (filter(), redraw(main, ".runs")),
    () => redraw(main, ".prefix .chart"),
    () => (runs.draw(), redraw(main)),
  );
  const main = h("main", controls, nothing, parts.map(({ element }) => element));
  filter();
  return h("div.split", h("aside", parts.length > 1 && h("nav.jumps", parts.map(({ jump }) => jump)), runs.elements), main);
}
