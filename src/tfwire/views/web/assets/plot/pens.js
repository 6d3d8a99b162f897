// Two pens with the same methods, so that one function paints a picture on the screen, as PNG and as SVG.

import { svg } from "../base/dom.js";

/** @typedef {{ left: number, top: number, right: number, bottom: number }} Box */
/**
 * @typedef {{ color: string, width?: number, alpha?: number, dash?: number[] }} Stroke A width of 0 is one device
 *   pixel.
 */
/** @typedef {{ color: string, align?: "left" | "center" | "right", size?: number, bold?: boolean }} Type */
/** @typedef {CanvasPen | SvgPen} Pen */
// A path is x and y by turns. A pair of NaN lifts the pen.

const FONT = getComputedStyle(document.body).fontFamily;
/** @param {Partial<Type>} type */
const fontOf = ({ size = 11, bold }) => `${bold ? 600 : 400} ${size}px ${FONT}`;
/** @param {HTMLCanvasElement} canvas */
const contextOf = (canvas) => /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
const ruler = contextOf(document.createElement("canvas"));

/** @param {string} text @param {Partial<Type>} [type] */
export function textWidth(text, type = {}) {
  ruler.font = fontOf(type);
  return ruler.measureText(text).width;
}

/**
 * The text, cut at its start if it is wider than the room.
 * @param {string} text
 * @param {number} room
 * @param {Partial<Type>} [type]
 */
export function fitted(text, room, type) {
  let kept = text.slice(-200);
  while (kept.length > 2 && textWidth(kept, type) > room) kept = `…${kept.slice(2)}`;
  return kept;
}

export class CanvasPen {
  /**
   * Clears the canvas.
   * @param {HTMLCanvasElement} canvas
   * @param {number} width
   * @param {number} height
   */
  constructor(canvas, width, height, scale = devicePixelRatio) {
    Object.assign(canvas, { width: Math.round(width * scale), height: Math.round(height * scale) });
    this.scale = scale;
    this.context = contextOf(canvas);
    this.context.scale(scale, scale);
    Object.assign(this.context, { lineJoin: "bevel", textBaseline: "middle" });
  }

  /** @param {number[]} path */
  #trace(path) {
    const { context } = this;
    context.beginPath();
    for (let at = 0, isDown = false; at < path.length; at += 2) {
      if (isDown) context.lineTo(path[at], path[at + 1]);
      else context.moveTo(path[at], path[at + 1]);
      isDown = !Number.isNaN(path[at]);
    }
  }

  /** @param {number[]} path @param {Stroke} stroke */
  line(path, { color, width = 1, alpha = 1, dash = [] }) {
    Object.assign(this.context, { strokeStyle: color, lineWidth: width || 1 / this.scale, globalAlpha: alpha });
    this.context.setLineDash(dash);
    this.#trace(path);
    this.context.stroke();
  }

  /** @param {number[]} path @param {string} color */
  area(path, color, alpha = 1) {
    Object.assign(this.context, { fillStyle: color, globalAlpha: alpha });
    this.#trace(path);
    this.context.fill();
  }

  /** @param {number} x @param {number} y @param {number} radius @param {string} color */
  dot(x, y, radius, color, alpha = 1) {
    Object.assign(this.context, { fillStyle: color, globalAlpha: alpha });
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    this.context.fill();
  }

  /** @param {string} text @param {number} x @param {number} y Its middle. @param {Type} type */
  text(text, x, y, type) {
    Object.assign(this.context, {
      fillStyle: type.color,
      globalAlpha: 1,
      font: fontOf(type),
      textAlign: type.align ?? "left",
    });
    this.context.fillText(text, x, y);
  }

  /** @param {Box} box @param {() => void} paint */
  within({ left, top, right, bottom }, paint) {
    this.context.save();
    this.context.beginPath();
    this.context.rect(left, top, right - left, bottom - top);
    this.context.clip();
    paint();
    this.context.restore();
  }
}

/** @param {number[]} path */
function pathData(path) {
  let data = "";
  for (let at = 0; at < path.length; at += 2) {
    if (!Number.isNaN(path[at]))
      data += `${at && !Number.isNaN(path[at - 2]) ? "L" : "M"}${path[at].toFixed(1)} ${path[at + 1].toFixed(1)}`;
  }
  return data;
}

export class SvgPen {
  /** @param {number} width @param {number} height */
  constructor(width, height) {
    this.root = svg("svg", {
      width,
      height,
      viewBox: `0 0 ${width} ${height}`,
      "font-family": FONT,
      "stroke-linejoin": "bevel",
    });
    this.parent = this.root;
  }

  /** @param {number[]} path @param {Stroke} stroke */
  line(path, { color, width = 1, alpha = 1, dash = [] }) {
    const style = {
      stroke: color,
      "stroke-width": width || 0.8,
      opacity: alpha,
      "stroke-dasharray": dash.join() || "none",
    };
    this.parent.append(svg("path", { d: pathData(path), fill: "none", ...style }));
  }

  /** @param {number[]} path @param {string} color */
  area(path, color, alpha = 1) {
    this.parent.append(svg("path", { d: pathData(path), fill: color, opacity: alpha }));
  }

  /** @param {number} x @param {number} y @param {number} radius @param {string} color */
  dot(x, y, radius, color, alpha = 1) {
    this.parent.append(svg("circle", { cx: x.toFixed(1), cy: y.toFixed(1), r: radius, fill: color, opacity: alpha }));
  }

  /** @param {string} text @param {number} x @param {number} y Its middle. @param {Type} type */
  text(text, x, y, { color, align = "left", size = 11, bold }) {
    const anchor = { left: "start", center: "middle", right: "end" }[align];
    const style = { fill: color, "text-anchor": anchor, "font-size": size, "font-weight": bold ? 600 : 400 };
    // XML has no way to hold control characters.
    this.parent.appendChild(svg("text", { x, y: y + size * 0.35, ...style })).append(text.replace(/\p{Cc}/gu, " "));
  }

  /** @param {Box} box @param {() => void} paint */
  within({ left, top, right, bottom }, paint) {
    const [width, height] = [right - left, bottom - top];
    this.parent = this.root.appendChild(
      svg("svg", { x: left, y: top, width, height, viewBox: `${left} ${top} ${width} ${height}` }),
    );
    paint();
    this.parent = this.root;
  }
}

/** @param {Box} box */
export const outline = ({ left, top, right, bottom }) => [left, top, right, top, right, bottom, left, bottom];

/** @param {Box} box @param {number} by */
export const widened = ({ left, top, right, bottom }, by) => ({
  left: left - by,
  top: top - by,
  right: right + by,
  bottom: bottom + by,
});
