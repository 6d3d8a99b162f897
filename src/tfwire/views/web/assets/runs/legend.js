// The names of the lines, and what to say where there is nothing to draw.

import { empty, fill, h, named } from "../base/dom.js";
import { formatCount } from "../base/format.js";
import { isPrinting } from "../base/theme.js";
import { follow } from "../base/updates.js";
import { view } from "../base/view.js";
import { isLoading } from "../data/store.js";
import { pointsAt } from "./pointer.js";
import { chosenRuns, listedRuns, owners } from "./runs.js";

// The legend takes a line or two on the screen, where the list at the side has every name. A mark counts as 5 letters.
const [SCREEN_LETTERS, PAPER_LETTERS, MARK_LETTERS, LONGEST_NAME] = [190, 2000, 5, 40];

/** @param {import("./runs.js").Owner[]} owners */
export function legendEntries(owners) {
  let room = isPrinting() ? PAPER_LETTERS : SCREEN_LETTERS;
  const fitting = owners.filter(({ short }) => {
    room -= Math.min(short.length, LONGEST_NAME) + MARK_LETTERS;
    return room >= 0;
  });
  return [
    fitting.map((owner) =>
      h("span.row", pointsAt(owner.name), named(owner), owner.n !== undefined && h("span.soft", `n=${owner.n}`)),
    ),
    fitting.length < owners.length && h("span.soft", `and ${formatCount(owners.length - fitting.length)} more`),
  ];
}

export const legend = () =>
  follow(
    h("div.row.legend", { "aria-label": "Legend" }),
    (element) => fill(element, legendEntries(owners())),
    () => [owners(), isPrinting()],
  );

export function whyEmpty() {
  if (!listedRuns().length) return empty("No run passes the filter.");
  if (!chosenRuns().length) return empty("No run is switched on.");
  if (view.tags) return empty("No tag matches the search.");
  return empty(isLoading() ? "Reading the logs…" : "The chosen runs have logged nothing of this kind.");
}
