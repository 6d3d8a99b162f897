// The frame of the page: the header with its tabs, and the tab that is open.
//
// base/    elements, controls, the view in the address, and how the page keeps up with it
// data/    the two sources of data, a server and a report's own pieces, behind one interface
// runs/    which runs are chosen, their groups and colours, and the list at the side
// plot/    canvases, scales and axes
// charts/, sweep/, frames/, files/    the tabs

// It comes first, so that the server works on the catalogue while the other modules start.
import "./data/store.js";

import { iconButton, menu, pressedIf } from "./base/controls.js";
import { badge, empty, fill, h, icon } from "./base/dom.js";
import { formatCount } from "./base/format.js";
import { switchTheme } from "./base/theme.js";
import { follow, memo, update } from "./base/updates.js";
import { addressWith, setView, view } from "./base/view.js";
import { chartsTab } from "./charts/tab.js";
import { isSnapshot } from "./data/snapshot.js";
import { connected, isLoading, store, tagsOf } from "./data/store.js";
import { checkpointsTab } from "./files/checkpoints.js";
import { datasetsTab } from "./files/datasets.js";
import { memoryTab } from "./files/memory.js";
import { histogramsTab, MEDIA, mediaTab } from "./frames/tabs.js";
import { keysTable, notesTab } from "./notes.js";
import { sidebar } from "./runs/sidebar.js";
import { tableTab } from "./sweep/tab.js";

/** @type {(make: () => Child) => () => Child} */
const once = (make) => memo(() => [], make);
const runList = once(sidebar);
/** @param {() => Child} make */
const besideRuns = (make) => once(() => [runList(), h("main", make())]);

/**
 * A tab is there once it has a `count`.
 * @type {{ id: string, title: string, count: (all: Catalogue) => number, isBad?: (all: Catalogue) => boolean, content:
 *   () => Child }[]}
 */
const TABS = [
  { id: "charts", title: "Charts", count: () => tagsOf("scalars").length, content: besideRuns(chartsTab) },
  {
    id: "table",
    title: "Table",
    count: (all) => (tagsOf("scalars").length || all.hparams.length) && all.runs.length,
    content: besideRuns(tableTab),
  },
  {
    id: "histograms",
    title: "Histograms",
    count: () => tagsOf("histograms").length,
    content: besideRuns(histogramsTab),
  },
  {
    id: "media",
    title: "Media",
    count: () => MEDIA.reduce((sum, [kind]) => sum + tagsOf(kind).length, 0),
    content: besideRuns(mediaTab),
  },
  {
    id: "checkpoints",
    title: "Checkpoints",
    count: (all) => all.checkpoints.length,
    isBad: (all) => all.checkpoints.some((one) => one.flawed),
    content: once(checkpointsTab),
  },
  {
    id: "memory",
    title: "Memory",
    count: (all) => all.memory.length,
    isBad: (all) => all.memory.some((one) => one.finding),
    content: once(memoryTab),
  },
  { id: "datasets", title: "Data sets", count: (all) => all.datasets.length, content: once(datasetsTab) },
  {
    id: "notes",
    title: "Notes",
    count: (all) => all.problems.length + all.notes.length + all.undrawn.length,
    isBad: (all) => all.problems.length > 0,
    content: once(notesTab),
  },
];

const tabs = memo(
  () => [store.catalogue],
  () => TABS.filter(({ count }) => count(store.catalogue)),
);
/** @returns {(typeof TABS)[0] | undefined} */
const openTab = () => tabs().find(({ id }) => id === view.tab) ?? tabs()[0];

/** @param {HTMLElement} element */
function navigation(element) {
  /** @type {Map<string, HTMLAnchorElement>} */
  const links = new Map();
  const reveal = memo(
    () => [openTab()],
    () =>
      requestAnimationFrame(() => {
        scrollTo(scrollX, 0);
        element.scrollLeft =
          (links.get(openTab()?.id ?? "")?.offsetLeft ?? 0) - element.offsetLeft - element.clientWidth / 3;
      }),
  );
  // The links last, since a click is lost if its link is replaced while the button is down.
  return follow(element, () => {
    const shown = tabs().map((tab) => {
      const link = links.get(tab.id) ?? h("a", tab.title, badge(""));
      links.set(tab.id, link);
      link.href = addressWith({ tab: tab.id, tags: tab === openTab() ? view.tags : "" });
      link.setAttribute("aria-current", String(tab === openTab()));
      const [text, className] = [
        formatCount(tab.count(store.catalogue)),
        tab.isBad?.(store.catalogue) ? "badge bad" : "badge plain",
      ];
      if (link.children[0].textContent !== text) link.children[0].textContent = text;
      link.children[0].className = className;
      return link;
    });
    fill(element, shown);
    reveal();
  });
}

/** @param {HTMLElement} element */
function status(element) {
  const { loading, trouble } = store;
  const share = loading?.total ? ` ${Math.floor((100 * loading.done) / loading.total)}%` : "";
  const [state, text] = isSnapshot
    ? ["snapshot", "Snapshot"]
    : trouble
      ? ["lost", "Offline"]
      : loading
        ? ["loading", `Reading${share}`]
        : ["live", "Live"];
  element.dataset.status = state;
  fill(element, h("span.text", text));
}

/** @param {HTMLElement} element */
function content(element) {
  const waiting = isLoading()
    ? "Reading the logs…"
    : isSnapshot
      ? "These files hold nothing to show."
      : "Nothing has been logged yet. It will appear here as soon as it is.";
  fill(element, openTab()?.content() ?? h("main", empty(waiting)));
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  const isTyping =
    event.target instanceof Element && event.target.matches("select, input:is([type=search], [type=number])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const box = document.getElementById(event.key === "/" ? "search-tags" : event.key === "f" ? "search-runs" : "");
  const tab = tabs()[Number(event.key) - 1];
  if (box || tab) event.preventDefault();
  box?.focus();
  if (tab && tab !== openTab()) setView({ tab: tab.id, tags: "" });
}

function page() {
  const isOpen = () => document.body.classList.contains("drawer");
  const toggle = () => {
    document.body.classList.toggle("drawer");
    update();
  };
  const drawer = iconButton("runs", "Show the list", toggle);
  addEventListener(
    "click",
    ({ target }) => isOpen() && target instanceof Element && target.closest("main, a") && toggle(),
  );
  drawer.id = "drawer";
  addEventListener("keydown", shortcut);
  return [
    h(
      "header",
      pressedIf(drawer, isOpen),
      h("span.brand", icon("logo"), "tfwire"),
      h("h1", { title: store.catalogue.title }, h("bdi", { dir: "ltr" }, store.catalogue.title)),
      navigation(h("nav", { "aria-label": "Tabs" })),
      follow(h("span.status"), status, () => [store.loading, store.trouble]),
      menu(iconButton("help", "Keys and gestures"), keysTable),
      iconButton("theme", "Light or dark", switchTheme),
    ),
    follow(
      h("p.banner", { role: "alert" }),
      (element) => fill(element, store.trouble),
      () => [store.trouble],
    ),
    follow(h("div.split"), content, () => [openTab(), isLoading()]),
  ];
}

const root = document.getElementById("page") ?? document.body;
connected.then(
  () => fill(root, page()),
  (error) => fill(root, empty(error.message)),
);
