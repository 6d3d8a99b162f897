// The tabs of what is shown one step at a time: histograms, and media.

import { choice, select, viewSearch } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { matcher } from "../base/names.js";
import { byPrefix, sections } from "../base/sections.js";
import { follow, memo } from "../base/updates.js";
import { setView, view } from "../base/view.js";
import { tagsOf } from "../data/store.js";
import { whyEmpty } from "../runs/legend.js";
import { chosenRuns, isLogged, runOwners } from "../runs/runs.js";
import { galleryCard } from "./gallery.js";
import { overlayCard, prCard } from "./lines.js";
import { ridgesCard } from "./ridges.js";

export const MEDIA = /** @type {const} */ ([
  ["images", "Images"],
  ["audio", "Audio"],
  ["text", "Text"],
  ["pr_curves", "PR curves"],
]);

/** @param {FrameKind} kind */
const foundTags = (kind) =>
  tagsOf(kind)
    .filter(matcher(view.tags))
    .filter((tag) => isLogged(kind, tag));

export function histogramsTab() {
  const layout = memo(
    () => [chosenRuns(), view.tags, view.overlay],
    () =>
      byPrefix(foundTags("histograms")).map(([title, tags]) => ({
        title,
        cards: tags.map((tag) => ({
          key: `${view.overlay} ${tag}`,
          make: () => (view.overlay ? overlayCard : ridgesCard)(tag),
        })),
      })),
  );
  const current = () => (chosenRuns().find(({ name }) => name === view.run) ?? chosenRuns()[0])?.name ?? "";
  const runs = select(
    "Run",
    () => runOwners().map(({ name, short }) => [name, short]),
    current,
    (run) => setView({ run }),
  );
  return [
    h(
      "div.row.toolbar",
      viewSearch("tags", "Search tags"),
      follow(
        h("span.row"),
        (element) => fill(element, !view.overlay && runs),
        () => [view.overlay],
      ),
      choice(
        "Show",
        [
          [false, "One run over time"],
          [true, "All runs at a step"],
        ],
        () => view.overlay,
        (overlay) => setView({ overlay }),
      ),
    ),
    sections(layout, whyEmpty),
  ];
}

export function mediaTab() {
  const layout = memo(
    () => [chosenRuns(), view.tags],
    () =>
      MEDIA.map(([kind, title]) => ({
        title,
        cards: foundTags(kind).map((tag) => ({
          key: tag,
          make: () => (kind === "pr_curves" ? prCard(tag) : galleryCard(kind, tag)),
        })),
      })).filter(({ cards }) => cards.length),
  );
  return [h("div.row.toolbar", viewSearch("tags", "Search tags")), sections(layout, whyEmpty)];
}
