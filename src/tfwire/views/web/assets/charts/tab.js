// The tab of charts: the settings that they share, the pinned ones, and one for each tag.

import { checkItem, checkList, flag, menu, menuButton, viewSearch } from "../base/controls.js";
import { fill, h, icon } from "../base/dom.js";
import { matcher } from "../base/names.js";
import { byPrefix, sections } from "../base/sections.js";
import { follow, memo } from "../base/updates.js";
import { setView, view } from "../base/view.js";
import { tagsOf } from "../data/store.js";
import { legend, whyEmpty } from "../runs/legend.js";
import { chosenRuns, isLogged } from "../runs/runs.js";
import { chartCard, keyOf, togglePin } from "./card.js";
import { USUAL_WEIGHT } from "./curves.js";

// The slider's stops crowd towards 1, where a small change makes a large difference.
const WEIGHTS = [0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999];
const AXES = new Map([
  ["step", "Step"],
  ["time", "Time since start"],
  ["wall", "Clock time"],
]);
const MOST_COMBINED = 8;

function smoothing() {
  const slider = h("input", { type: "range", max: WEIGHTS.length - 1, "aria-label": "Smoothing" });
  const box = h("input", {
    type: "number",
    min: 0,
    max: 0.999,
    step: "any",
    placeholder: "auto",
    title: `Left empty, it is ${USUAL_WEIGHT} for long curves and 0 for short ones`,
    "aria-label": "Smoothing weight",
  });
  slider.oninput = () => setView({ smooth: WEIGHTS[slider.valueAsNumber] }, true);
  box.oninput = () => box.validity.valid && setView({ smooth: box.value ? box.valueAsNumber : null }, true);
  const refresh = () => {
    slider.valueAsNumber = WEIGHTS.findLastIndex((weight) => weight <= (view.smooth ?? USUAL_WEIGHT));
    slider.setAttribute("aria-valuetext", String(view.smooth ?? "auto"));
    if (box.valueAsNumber !== view.smooth) box.value = String(view.smooth ?? "");
  };
  return follow(h("span.row.smoothing", h("span.soft", "Smooth"), slider, box), refresh, () => [view.smooth]);
}

function axisMenu() {
  const refresh = (/** @type {HTMLElement} */ element) =>
    fill(element, h("span.soft", "x "), AXES.get(view.x) ?? view.x.slice(4));
  return menu(
    menuButton(
      follow(h("span.text"), refresh, () => [view.x]),
      "X axis",
    ),
    (close) => {
      /** A zoomed range means nothing on another axis. @param {string} x */
      const pick = (x) => {
        setView({ x, zoom: null });
        close();
      };
      return [
        Array.from(AXES, ([x, text]) => checkItem(text, view.x === x, () => pick(x), x, "radio")),
        h("h4", "The value of a tag"),
        checkList(
          "Search for a tag",
          tagsOf("scalars"),
          () => (AXES.has(view.x) ? [] : [view.x.slice(4)]),
          (tag) => pick(`tag:${tag}`),
          "radio",
        ),
      ];
    },
  );
}

const foundTags = memo(
  () => [chosenRuns(), view.tags],
  () =>
    tagsOf("scalars")
      .filter(matcher(view.tags))
      .filter((tag) => isLogged("scalars", tag)),
);

const layout = memo(
  () => [foundTags(), view.pins],
  () => {
    /** @param {string[]} tags */
    const cardOf = (tags) => ({ key: keyOf(tags), make: () => chartCard(tags) });
    const pinned = view.pins.length && chosenRuns().length ? [{ title: "Pinned", cards: view.pins.map(cardOf) }] : [];
    const rest = byPrefix(foundTags()).map(([title, tags]) => ({
      title: title || (pinned.length ? "All" : ""),
      cards: tags.map((tag) => cardOf([tag])),
    }));
    return [...pinned, ...rest];
  },
);

/**
 * A button that is there only while it has something to do.
 * @param {Child} text
 * @param {() => boolean} isOffered
 * @param {() => void} onclick
 */
const offer = (text, isOffered, onclick) =>
  follow(h("button.chip.offer", { onclick }, text), (button) => button.toggleAttribute("hidden", !isOffered()));

export function chartsTab() {
  const canCombine = () =>
    view.tags !== "" &&
    foundTags().length > 1 &&
    foundTags().length <= MOST_COMBINED &&
    !view.pins.some((pin) => keyOf(pin) === keyOf(foundTags()));
  return [
    h(
      "div.row.toolbar",
      viewSearch("tags", "Search tags"),
      smoothing(),
      axisMenu(),
      h(
        "span.row.flags",
        flag("logx", "Log x", "A log scale for x"),
        flag("logy", "Log y", "A log scale for y"),
        flag("trim", "Clip outliers", "Leave outliers out of the y range, and mark them at the edge"),
        flag("latest", "Hide superseded", "Leave out the points that a restart superseded"),
      ),
    ),
    h(
      "div.row.offers",
      offer("Combine on one chart", canCombine, () => togglePin(foundTags())),
      offer(
        [icon("close"), "Reset zoom"],
        () => view.zoom !== null || Object.keys(view.yzoom).length > 0,
        () => setView({ zoom: null, yzoom: {} }),
      ),
    ),
    legend(),
    sections(layout, whyEmpty),
  ];
}
