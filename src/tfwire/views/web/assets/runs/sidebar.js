// The list of runs at the side: the filter, the grouping and a switch for each run.

import { checkItem, checkList, choice, iconButton, Limit, menu, menuButton, viewSearch } from "../base/controls.js";
import { fill, h, label } from "../base/dom.js";
import { formatCount, plural } from "../base/format.js";
import { follow } from "../base/updates.js";
import { setView, toggled, view } from "../base/view.js";
import { isSnapshot } from "../data/snapshot.js";
import { store } from "../data/store.js";
import { colorAt } from "./colors.js";
import { pointAt, pointer, pointsAt } from "./pointer.js";
import {
  allRuns,
  chooseOnly,
  chosenRuns,
  differing,
  filterError,
  grouping,
  groupName,
  groupsOf,
  lineColors,
  listedRuns,
  namedRun,
  owners,
  switchRuns,
} from "./runs.js";

/** @typedef {import("./runs.js").Run} Run */

const EXAMPLES = [
  ["seed0", "names with this text"],
  ["lr*/seed[01]", "a glob"],
  ["^(base|large)", "a regular expression"],
  ["lr <= 0.01", "a hyperparameter"],
  ["loss:min < 0.2", "a tag's last, min or max"],
  ["optimizer ~ adam", "a value with this text"],
  ["a and not (b or c)", "several conditions"],
];

/**
 * The checkbox of a run or a group, in the colour of its line.
 * @param {Run[]} runs
 * @param {string} name
 */
export function runSwitch(runs, name) {
  const on = runs.filter(({ id }) => lineColors().has(id));
  const checked = on.length === runs.length;
  return h("input.switch", {
    type: "checkbox",
    checked,
    indeterminate: !checked && on.length > 0,
    onchange: () => switchRuns(runs, !checked),
    "--color": lineColors().get(on[0]?.id) ?? (grouping() ? "var(--soft)" : colorAt(runs[0].id)),
    "aria-label": name,
    "data-key": `switch ${name}`,
  });
}

/** @param {{ name: string, short: string }} owner @param {Run[]} runs @param {string} kind @param {Child} [remark] */
function item({ name, short }, runs, kind, remark) {
  const only = h(
    "button.only",
    { onclick: () => chooseOnly(runs), "aria-label": `Only ${name}`, "data-key": `only ${name}` },
    "only",
  );
  const line = grouping() ? groupName(runs[0]) : name;
  return h(`div.item.${kind}`, pointsAt(line), h("label.row", runSwitch(runs, name), label(short, name)), only, remark);
}

/**
 * The groups share the room for runs, so that a large one does not push the others out of the list.
 * @param {number} room
 */
function groupItems(room) {
  const groups = groupsOf(listedRuns()).slice(0, room);
  const counts = new Map(owners().map(({ name, n }) => [name, n]));
  const share = listedRuns().length <= room ? room : Math.floor(room / 4 / groups.length);
  return groups.map((group) => [
    item(group, group.runs, "group", h("span.soft", `n=${counts.get(group.name) ?? 0}`)),
    group.runs.slice(0, share).map((run) => item(namedRun(run), [run], "member")),
  ]);
}

function runList() {
  const limit = new Limit(100);

  /** @param {HTMLElement} element */
  function refresh(element) {
    const items = grouping()
      ? groupItems(limit.count)
      : listedRuns()
          .slice(0, limit.count)
          .map((run) => item(namedRun(run), [run], "run"));
    fill(element, items, limit.button(listedRuns().length, "runs"));
    // An item that is replaced under the pointer never reports that it was left.
    if (pointer.owner !== null) pointAt({ owner: null });
  }

  return follow(h("div.list"), refresh, () => [owners(), listedRuns(), limit.count]);
}

function groupMenu() {
  const names = () => (Array.isArray(view.group) ? view.group : []);
  const inWords = () => names().join(", ") || (grouping() ? "seeds" : "none");
  /** @param {string} name */
  const pick = (name) => {
    const by = toggled(names(), name);
    setView({ group: by.length ? by : false });
  };
  /** @param {HTMLElement} element */
  const modes = (element) =>
    fill(
      element,
      checkItem("No groups", grouping() === false, () => setView({ group: false }), "none", "radio"),
      checkItem(
        ["Average seeds", h("small.soft", { title: store.catalogue.grouping }, `by ${store.catalogue.grouping}`)],
        grouping() === true,
        () => setView({ group: true }),
        "seeds",
        "radio",
      ),
    );
  /** @type {[string, string][]} */
  const bands = [
    ["range", "Range"],
    ["std", "± Std"],
    ["ci", "95% CI"],
  ];
  const text = follow(
    h("span.text"),
    (element) => fill(element, h("span.soft", "Groups "), inWords()),
    () => [inWords()],
  );
  return menu(menuButton(text, "Groups"), () => [
    follow(h("div"), modes, () => [grouping()]),
    differing(allRuns()).length > 0 && h("h4", "By hyperparameter"),
    checkList("Search hyperparameters", differing(allRuns()), names, pick),
    h("h4", "Band"),
    choice(
      "Band",
      isSnapshot ? bands.slice(0, 2) : bands,
      () => view.band,
      (band) => setView({ band }),
    ),
  ]);
}

export function sidebar() {
  /** @param {HTMLElement} element */
  const count = (element) => {
    const [chosen, all] = [chosenRuns().length, allRuns().length];
    element.textContent = chosen === all ? plural(all, "run") : `${formatCount(chosen)} of ${plural(all, "run")}`;
  };
  const examples = () =>
    h(
      "table.examples",
      EXAMPLES.map(([example, meaning]) => h("tr", h("td", h("code", example)), h("td.soft", meaning))),
    );
  return h(
    "aside.runs",
    { "aria-label": "Runs" },
    h(
      "div.row",
      follow(h("h2"), count),
      h("button.link", { onclick: () => chooseOnly(null) }, "All"),
      h("button.link", { onclick: () => chooseOnly([]) }, "None"),
    ),
    h("div.row.filter", viewSearch("runs", "Filter runs"), menu(iconButton("help", "How to filter"), examples)),
    follow(
      h("p.bad", { role: "status" }),
      (element) => fill(element, filterError()),
      () => [filterError()],
    ),
    groupMenu(),
    runList(),
  );
}
