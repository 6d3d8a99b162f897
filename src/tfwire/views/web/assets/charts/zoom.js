// Zooming by drag, wheel and keys. All charts share the range of x, and each has its own range of y.

import { setView, view, without } from "../base/view.js";

/** @typedef {import("../plot/axes.js").Field} Field */

// A drag that is flatter or narrower than this zooms one axis only.
const THIN_PIXELS = 28;

/**
 * The values at two pixels, without digits that no pixel tells apart.
 * @param {import("../plot/scale.js").Scale} scale
 * @param {number[]} pixels
 * @returns {Interval | undefined}
 */
function rangeAt(scale, ...pixels) {
  const [low, high] = pixels.map((pixel) => {
    const value = scale.valueAt(pixel);
    const digits =
      Math.ceil(Math.log10(Math.abs(value / (scale.valueAt(pixel + (pixels[1] - pixels[0]) / 1000) - value)))) + 1;
    return Number(value.toPrecision(Math.max(1, Math.min(17, digits || 1))));
  });
  return Number.isFinite(high - low) && high - low > Math.abs(high) * 1e-13 ? [low, high] : undefined;
}

/** @param {string} key */
export const resetZoom = (key) => setView({ zoom: null, yzoom: without(view.yzoom, key) });

/** @param {string} key @param {Field} field @returns {import("../plot/plot.js").Painted} */
export function dragging(key, field) {
  const { left, top, right, bottom } = field;
  return {
    selection(from, to) {
      const [wide, tall] = [Math.abs(to.x - from.x), Math.abs(to.y - from.y)];
      /** @type {(a: number, b: number, low: number, high: number) => number[]} */
      const between = (a, b, low, high) => [Math.max(low, Math.min(a, b)), Math.min(high, Math.max(a, b))];
      const xs = tall > THIN_PIXELS && wide < THIN_PIXELS / 3 ? [left, right] : between(from.x, to.x, left, right);
      const ys = tall > THIN_PIXELS ? between(from.y, to.y, top, bottom) : [top, bottom];
      return xs[0] < xs[1] && ys[0] < ys[1] ? { left: xs[0], right: xs[1], top: ys[0], bottom: ys[1] } : null;
    },
    select(box) {
      const zoom = box.right - box.left < right - left && rangeAt(field.x, box.left, box.right);
      const own = box.bottom - box.top < bottom - top && rangeAt(field.y, box.bottom, box.top);
      setView({ zoom: zoom || view.zoom, yzoom: own ? { ...view.yzoom, [key]: own } : view.yzoom });
    },
  };
}

/**
 * @param {Field} field
 * @param {number} factor Below 1 zooms in.
 * @param {number} fixed The pixel that stays in place.
 */
export function zoomBy(field, factor, fixed, shift = 0) {
  // The picture may still show an earlier range than the view has.
  const ends = (view.zoom ?? field.x.range).map(field.x.at);
  const zoom = rangeAt(field.x, ...ends.map((end) => fixed + (end - fixed) * factor + shift * (ends[1] - ends[0])));
  if (zoom) setView({ zoom }, true);
}

/**
 * @param {import("../plot/plot.js").Plot} plot
 * @param {string} key
 * @param {() => { field: Field, chart: import("./curves.js").Chart } | null} current
 */
export function addShortcuts(plot, key, current) {
  const { element } = plot;
  element.tabIndex = 0;
  element.ondblclick = () => resetZoom(key);
  element.onwheel = (event) => {
    const field = current()?.field;
    // A plain turn of the wheel scrolls the page. A pinch on a touchpad arrives with Ctrl.
    if (!field || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    zoomBy(field, Math.exp(Math.max(-40, Math.min(40, event.deltaY)) / 120), plot.placeOf(event).x);
  };
  element.onkeydown = (event) => {
    const shown = current();
    if (!shown || event.ctrlKey || event.metaKey || event.altKey) return;
    const { field, chart } = shown;
    const { x, y } = plot.place ?? { x: NaN, y: (field.top + field.bottom) / 2 };
    const middle = Number.isNaN(x) ? (field.left + field.right) / 2 : x;
    /** To the next point, but by a pixel at least. @param {number} sign */
    const move = (sign) => {
      if (event.shiftKey) return zoomBy(field, 1, middle, sign / 4);
      const from = Number.isNaN(x) ? (sign > 0 ? field.left - 1 : field.right + 1) : x;
      let gap = Infinity;
      for (const curve of chart.curves) {
        for (const value of curve.x) {
          const ahead = (field.x.at(value) - from) * sign;
          if (ahead > 0.99 && ahead < gap) gap = ahead;
        }
      }
      plot.pointTo({ x: Math.max(field.left, Math.min(field.right, from + sign * gap)), y });
    };
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => move(-1),
      ArrowRight: () => move(1),
      Home: () => plot.pointTo({ x: field.left, y }),
      End: () => plot.pointTo({ x: field.right, y }),
      Escape: () => plot.pointTo(null),
      "+": () => zoomBy(field, 0.5, middle),
      "=": () => zoomBy(field, 0.5, middle),
      "-": () => zoomBy(field, 2, middle),
      0: () => resetZoom(key),
    };
    if (!actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  };
}
