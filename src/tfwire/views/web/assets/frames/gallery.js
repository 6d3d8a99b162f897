// Images, audio and text: a tile for each run.

import { iconButton } from "../base/controls.js";
import { fill, h } from "../base/dom.js";
import { withToken } from "../data/live.js";
import { caption, frameCard } from "./card.js";

/** @typedef {import("./card.js").Shown} Shown */

// Smaller images are enlarged without blur, since each of their pixels is a value.
const SMALL_IMAGE = 200;

/** @param {HTMLImageElement} image @param {Shown} shown */
function enlarge(image, shown) {
  const dialog = h("dialog", { onclick: () => dialog.close(), onclose: () => dialog.remove() });
  const size = h("span.soft", `${image.naturalWidth} × ${image.naturalHeight}`);
  fill(dialog, h("div.row", caption(shown), size, iconButton("close", "Close")), image.cloneNode());
  document.body.appendChild(dialog).showModal();
}

/**
 * An image that has arrived, so that it replaces the one before without a flash.
 * @param {string | null} url
 * @param {Shown} shown
 */
async function imageOf(url, shown) {
  const image = h("img", { alt: `${shown.owner.name}, step ${shown.frame?.step}` });
  const isReadable =
    url &&
    (await new Promise((resolve) =>
      Object.assign(image, { onload: () => resolve(true), onerror: () => resolve(false), src: withToken(url) }),
    ));
  if (!isReadable) return h("p.soft", "Not a readable image");
  image.classList.toggle("pixels", image.naturalWidth < SMALL_IMAGE);
  return h("button.picture", { onclick: () => enlarge(image, shown), title: "Enlarge" }, image);
}

/** @type {Record<"images" | "audio" | "text", (frame: Frame, shown: Shown) => Child | Promise<Child>>} */
const CONTENTS = {
  images: async ({ urls }, shown) => h("div.pictures", await Promise.all(urls.map((url) => imageOf(url, shown)))),
  audio: ({ clips }) =>
    clips.map(({ url, label }) => [
      h("audio", { controls: true, preload: "metadata", src: withToken(url) }),
      label && h("p.soft", label),
    ]),
  text: ({ text }) => h("pre", { tabIndex: 0 }, text),
};

/** @param {"images" | "audio" | "text"} kind @param {string} tag */
export function galleryCard(kind, tag) {
  const body = h("div.gallery");
  /**
   * A tile that shows the same frame is kept, so a clip plays on while the run logs more.
   * @type {Map<string, HTMLElement>}
   */
  let tiles = new Map();

  /** @param {Shown} shown @returns {Promise<[string, HTMLElement]>} */
  async function tileOf(shown) {
    const [{ owner, frame }, heading] = [shown, caption(shown)];
    const key = JSON.stringify([owner.name, owner.color, heading.textContent, frame]);
    return [key, tiles.get(key) ?? h("figure", heading, frame && (await CONTENTS[kind](frame, shown)))];
  }

  /** @param {Shown[]} shown */
  async function show(shown) {
    tiles = new Map(await Promise.all(shown.map(tileOf)));
    fill(body, [...tiles.values()]);
  }

  return frameCard(kind, tag, { body, show, most: 12 });
}
