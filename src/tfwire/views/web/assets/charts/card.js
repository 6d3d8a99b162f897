// The card of one chart: its title, its tools and the picture.

import { checkList, growButton, iconButton, menu, pressedIf } from "../base/controls.js";
import { badge, fill, h, label, svg } from "../base/dom.js";
import { formatCount } from "../base/format.js";
import { lazy } from "../base/lazy.js";
import { follow, memo, update } from "../base/updates.js";
import { entry, setView, toggled, view } from "../base/view.js";
import { isLoading, stampOf, tagsOf } from "../data/store.js";
import { drawMessage } from "../plot/axes.js";
import { Plot } from "../plot/plot.js";
import { legendEntries } from "../runs/legend.js";
import { isFiltering, owners, ownersVersion } from "../runs/runs.js";
import { columnsFor, curveSettings, fetchChart } from "./curves.js";
import { drawChart } from "./picture.js";
import { reader } from "./reading.js";
import { saveCsv, savePicture } from "./save.js";
import { addShortcuts, dragging } from "./zoom.js";

/** @typedef {import("./curves.js").Chart} Chart */

const FEW_OWNERS = 3;

/** @param {string[]} tags */
export const keyOf = (tags) => tags.join(" + ");

/** @param {string[]} tags */
const isPinned = (tags) => view.pins.some((pin) => keyOf(pin) === keyOf(tags));

/** Pin a chart, or take it off if it is pinned. @param {string[]} tags */
export const togglePin = (tags) =>
  setView({ pins: isPinned(tags) ? view.pins.filter((pin) => keyOf(pin) !== keyOf(tags)) : [...view.pins, tags] });

/**
 * A chart of several tags is a pinned one.
 * @param {string[]} tags
 * @param {string} other
 */
function toggleTag(tags, other) {
  const changed = toggled(tags, other);
  const rest = view.pins.filter((pin) => ![keyOf(tags), keyOf(changed)].includes(keyOf(pin)));
  setView({ pins: changed.length ? [changed, ...rest] : rest });
  scrollTo({ top: 0 });
}

/** @param {string[]} tags @param {() => import("./picture.js").Scaling} scaling @param {HTMLElement} card */
function moreMenu(tags, scaling, card) {
  return menu(iconButton("more", "Download or combine"), (close) => {
    /** @param {string} format @param {() => Promise<void>} save */
    const button = (format, save) => {
      const onclick = () => {
        close();
        save().catch((error) => card.setAttribute("data-error", error.message));
      };
      return h("button.chip", { onclick }, format);
    };
    /** @param {string} other */
    const pick = (other) => {
      close();
      toggleTag(tags, other);
    };
    return [
      h("h4", "Download"),
      h(
        "div.row",
        button("CSV", () => saveCsv(tags)),
        button("PNG", () => savePicture(tags, scaling(), "png")),
        button("SVG", () => savePicture(tags, scaling(), "svg")),
      ),
      h("h4", "Tags on this chart"),
      checkList("Search for a tag to add", tagsOf("scalars"), () => tags, pick),
    ];
  });
}

/** Which line is which tag. @param {Chart} chart */
function tagLegend({ tags, curves }) {
  const isOneRun = curves.every(({ owner }) => owner === curves[0].owner);
  return tags.map((tag) => {
    const curve = curves.find((one) => one.tag === tag);
    const sample = svg("svg", { width: 22, height: 4, "aria-hidden": "true" });
    const stroke = curve && isOneRun ? curve.color : "currentColor";
    sample.append(
      svg("path", { d: "M0 2h22", stroke, "stroke-width": 2, "stroke-dasharray": curve?.dash.join() || "none" }),
    );
    return curve && h("span.row", sample, label(tag));
  });
}

/** @param {string[]} tags */
export function chartCard(tags) {
  const key = keyOf(tags);
  const [badges, legend] = [h("span.row.badges"), h("div.row.legend")];
  /** @type {Chart | null} */
  let chart = null;
  /** @type {import("../plot/axes.js").Field | null} */
  let field = null;
  // The width that the curves were reduced to, and how often the chart has outgrown it.
  let [fetchedWidth, widenings] = [Infinity, 0];
  const isLog = () => view.logy !== view.flipped.includes(key);
  const scaling = memo(
    () => [isLog(), view.trim, String(entry(view.yzoom, key))],
    () => ({ logy: isLog(), trim: view.trim, yzoom: entry(view.yzoom, key) }),
  );

  /** @type {Plot} */
  const plot = new Plot(`Chart of ${key}. The arrow keys read its values.`, (pen, box) => {
    field = null;
    fill(badges);
    if (box.right > 1.25 * fetchedWidth) {
      [fetchedWidth, widenings] = [box.right, widenings + 1];
      queueMicrotask(update);
    }
    if (!chart?.curves.length)
      return chart ? drawMessage(pen, box, "No points for these runs and this x axis") : undefined;
    const drawn = drawChart(pen, box, chart, scaling());
    field = drawn.field;
    fill(
      badges,
      drawn.nonFinite && badge("NaN", "Crosses at the edge mark NaN and infinite values.", "bad"),
      chart.curves.some(({ count, owner }) => count?.some((n) => n < (owner.n ?? 0))) &&
        badge("runs missing", "A mean is dotted where not all runs of its group have a value.", "warn"),
      drawn.unplaced && badge("≤ 0", "A log scale has no place for the values that the triangles mark."),
      chart.thinned &&
        badge(
          "thinned",
          `The report keeps the extremes of ${formatCount(chart.logged)} points. tfwire serve has them all.`,
        ),
    );
    return { ...reader(plot.element, chart, field), ...dragging(key, field) };
  });
  addShortcuts(plot, key, () => chart && field && { chart, field });

  const flip = h(
    "button.tool.word",
    { title: "Log scale on this chart", onclick: () => setView({ flipped: toggled(view.flipped, key) }) },
    "log",
  );
  const element = h("div.card.chart", { "data-tag": key });
  const tools = h(
    "span.row.tools",
    pressedIf(flip, isLog),
    pressedIf(
      iconButton("pin", "Pin", () => togglePin(tags)),
      () => isPinned(tags),
    ),
    growButton(key),
    moreMenu(tags, scaling, element),
  );
  const head = follow(
    h("div.row.head", h("h3", label(key)), badges, tools),
    () => plot.repaint(),
    () => [scaling()],
  );
  fill(element, head, plot.element, legend);

  const xTags = () => (view.x.startsWith("tag:") ? [view.x.slice(4)] : []);
  return lazy(element, {
    refresh: () => element.classList.toggle("wide", view.wide.includes(key)),
    wanted: () => (isFiltering() ? null : JSON.stringify([ownersVersion(), curveSettings(), view.smooth, widenings])),
    stamp: () => stampOf([...tags, ...xTags()]),
    isPartial: isLoading,
    async load() {
      fetchedWidth = plot.element.clientWidth;
      chart = await fetchChart(tags, columnsFor(fetchedWidth, tags.length));
      element.dataset.points = String(chart.logged);
      // A tag that few of the runs have names them, as their colours would be hard to find in the list.
      const own = [...new Set(chart.curves.map(({ owner }) => owner))];
      fill(
        legend,
        tags.length > 1
          ? tagLegend(chart)
          : own.length <= Math.min(FEW_OWNERS, owners().length / 2) && legendEntries(own),
      );
      plot.repaint();
    },
  });
}
