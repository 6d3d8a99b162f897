// A picture on a canvas that is painted only while in view, with a second canvas above it for what follows the pointer.

import { h } from "../base/dom.js";
import { watchNearness } from "../base/lazy.js";
import { isPrinting, theme } from "../base/theme.js";
import { hideTip } from "../base/tip.js";
import { follow } from "../base/updates.js";
import { CanvasPen } from "./pens.js";

/** @typedef {import("./pens.js").Pen} Pen */
/** @typedef {import("./pens.js").Box} Box */
/**
 * What a painted picture does for the pointer.
 * @typedef {object} Painted
 * @property {(point: Point | null) => void} [point] The pointer, a finger or the keyboard's cursor has moved or left.
 * @property {(pen: Pen) => void} [overlay]
 * @property {(from: Point, to: Point) => Box | null} [selection] What a drag would select.
 * @property {(selection: Box) => void} [select]
 * @property {(point: Point) => void} [click]
 */

// A shorter movement is a click or a tap.
const DRAG_PIXELS = 6;

const resizes = new ResizeObserver((entries) => {
  for (const { target } of entries) target.dispatchEvent(new Event("resized"));
});

export class Plot {
  /** @type {Painted} */
  painted = {};
  /** Where the pointer is, if it is over the picture. @type {Point | null} */
  place = null;
  #canvas = h("canvas");
  #overlay = h("canvas", { width: 0, height: 0 });
  #marquee = h("div.marquee", { hidden: true });
  #paint;
  #isNear = false;
  #paintedAs = "";
  #frame = 0;

  /** @param {string} name For screen readers. @param {(pen: Pen, box: Box) => Painted | void} paint */
  constructor(name, paint) {
    this.#paint = paint;
    this.element = h("div.plot", { role: "img", "aria-label": name }, this.#canvas, this.#overlay, this.#marquee);
    follow(
      this.element,
      () => this.#keepUp(),
      () => [theme()],
    );
    watchNearness(this.element, (isNear) => {
      this.#isNear = isNear;
      this.#keepUp();
    });
    resizes.observe(this.element);
    this.element.addEventListener("resized", () => this.#keepUp());
    this.element.addEventListener("pointed", () => this.#repaintOverlay());
    this.#listen();
  }

  /** Call this when what `paint` would draw has changed. */
  repaint() {
    this.#paintedAs = "";
    this.#keepUp();
  }

  #keepUp() {
    if (!this.#isNear && !isPrinting()) {
      // A canvas takes megabytes, and a page can have hundreds.
      this.#canvas.width = this.#overlay.width = 0;
      this.#paintedAs = "";
      return;
    }
    const { clientWidth: right, clientHeight: bottom } = this.element;
    const looks = [right, bottom, devicePixelRatio, theme()].join();
    if (!right || looks === this.#paintedAs) return;
    this.#paintedAs = looks;
    const pen = new CanvasPen(this.#canvas, right, bottom, isPrinting() ? 2 : devicePixelRatio);
    this.painted = this.#paint(pen, { left: 0, top: 0, right, bottom }) ?? {};
    if (this.place) this.painted.point?.(this.place);
    if (this.#overlay.width) this.#repaintOverlay();
  }

  #repaintOverlay() {
    if (!this.#isNear) return;
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => {
      const pen = new CanvasPen(this.#overlay, this.element.clientWidth, this.element.clientHeight);
      this.painted.overlay?.(pen);
    });
  }

  /** @param {Point | null} place */
  pointTo(place) {
    if (!place && !this.place) return;
    this.place = place;
    if (!place) hideTip();
    this.painted.point?.(place);
    this.#repaintOverlay();
  }

  /** @param {MouseEvent} event */
  placeOf({ clientX, clientY }) {
    const { left, top } = this.element.getBoundingClientRect();
    return { x: clientX - left, y: clientY - top };
  }

  /** @param {Box | null} box */
  #mark(box) {
    this.#marquee.hidden = !box;
    if (!box) return;
    const sizes = { left: box.left, top: box.top, width: box.right - box.left, height: box.bottom - box.top };
    for (const [name, pixels] of Object.entries(sizes)) this.#marquee.style.setProperty(name, `${pixels}px`);
  }

  #listen() {
    const { element } = this;
    /** @type {Point | null} */
    let start = null;
    /** @param {Point} to */
    const isDrag = (to) => start !== null && Math.hypot(to.x - start.x, to.y - start.y) > DRAG_PIXELS;
    /** @param {Point} to */
    const selection = (to) => (start && isDrag(to) && this.painted.selection?.(start, to)) || null;

    element.onpointerdown = (event) => {
      if (event.button) return;
      start = this.placeOf(event);
      element.setPointerCapture(event.pointerId);
      // The picture that was tapped before gives up its values first.
      if (document.activeElement !== element) element.focus({ preventScroll: true });
      this.pointTo(start);
    };
    element.onpointermove = (event) => {
      const box = selection(this.placeOf(event));
      this.#mark(box);
      this.pointTo(box ? null : this.placeOf(event));
    };
    element.onpointerup = (event) => {
      const place = this.placeOf(event);
      const box = selection(place);
      if (box) this.painted.select?.(box);
      else if (start && !isDrag(place) && event.pointerType === "mouse") this.painted.click?.(place);
      start = null;
      this.#mark(null);
    };
    element.onpointercancel = () => {
      start = null;
      this.#mark(null);
      this.pointTo(null);
    };
    // A finger leaves as it lifts, so its values stay until the focus moves on.
    element.onpointerleave = (event) => event.pointerType === "touch" || this.pointTo(null);
    element.onblur = () => this.pointTo(null);
    element.tabIndex = -1;
  }
}

/**
 * The place of the item that is nearest by some measure, or -1.
 * @template T
 * @param {ArrayLike<T>} items
 * @param {(item: T) => number} distance
 */
export function nearest(items, distance) {
  let [best, least] = [-1, Infinity];
  for (let at = 0; at < items.length; at++) {
    const own = Math.abs(distance(items[at]));
    if (own <= least && own < Infinity) [best, least] = [at, own];
  }
  return best;
}
