// The names of the lines, and what to say where there is nothing to draw.

import { empty, fill, h, named } from "../base/dom.js";
import { formatCount } from "../base/format.js";
import { follow } from "../base/updates.js";
import { view } from "../base/view.js";
import { isLoading } from "../data/store.js";
import { pointsAt } from "./pointer.js";
import { chosenRuns, listedRuns } from "./runs.js";

const MOST_NAMED = 12;

/** @param {() => import("./runs.js").Owner[]} read */
export function legend(read) {
  /** @param {HTMLElement} element */
  function refresh(element) {
    const entries = read()
      .slice(0, MOST_NAMED)
      .map((owner) =>
        h("span.row", pointsAt(owner.name), named(owner), owner.n !== undefined && h("span.soft", `n=${owner.n}`)),
      );
    fill(
      element,
      entries,
      read().length > MOST_NAMED && h("span.soft", `and ${formatCount(read().length - MOST_NAMED)} more`),
    );
  }
  return follow(h("div.row.legend", { "aria-label": "Legend" }), refresh, () => [read()]);
}

export function whyEmpty() {
  if (!listedRuns().length) return empty("No run passes the filter.");
  if (!chosenRuns().length) return empty("No run is switched on.");
  if (view.tags) return empty("No tag matches the search.");
  return empty(isLoading() ? "Reading the logs…" : "The chosen runs have logged nothing of this kind.");
}
