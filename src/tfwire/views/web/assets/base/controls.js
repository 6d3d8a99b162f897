// Buttons, boxes and menus. Each is given a function that reads its value, so it follows Back and links by itself.

import { fill, h, icon } from "./dom.js";
import { formatCount } from "./format.js";
import { matcher } from "./names.js";
import { follow, update } from "./updates.js";
import { setView, toggled, view } from "./view.js";

/** @param {Parameters<typeof icon>[0]} name @param {string} title @param {() => void} [onclick] */
export const iconButton = (name, title, onclick) =>
  h("button.tool", { title, "aria-label": title, onclick }, icon(name));

/** @param {HTMLButtonElement} button @param {() => boolean} isOn */
export const pressedIf = (button, isOn) => follow(button, () => button.setAttribute("aria-pressed", String(isOn())));

/**
 * A button for a flag of the view.
 * @param {"logx" | "logy" | "trim" | "latest"} name
 * @param {string} text
 * @param {string} title
 */
export const flag = (name, text, title) =>
  pressedIf(h("button.chip", { title, onclick: () => setView({ [name]: !view[name] }) }, text), () => view[name]);

/**
 * Buttons of which one is pressed.
 * @template T
 * @param {string} purpose
 * @param {[T, string][]} options
 * @param {() => T} read
 * @param {(value: T) => void} write
 */
export function choice(purpose, options, read, write) {
  const buttons = options.map(([value, text]) =>
    pressedIf(h("button", { onclick: () => write(value) }, text), () => read() === value),
  );
  return h("div.choice", { role: "group", "aria-label": purpose }, buttons);
}

/**
 * @param {string} purpose
 * @param {() => string[][]} options A value and a text for each.
 * @param {() => string} read
 * @param {(value: string) => void} write
 */
export function select(purpose, options, read, write) {
  const element = h("select", { "aria-label": purpose, "data-key": purpose });
  element.onchange = () => write(element.value);
  const refresh = () => {
    fill(
      element,
      options().map(([value, text]) => h("option", { value }, text)),
    );
    element.value = read();
  };
  return follow(element, refresh, () => [options().join("\n"), read()]);
}

/** @param {string} hint @param {(text: string) => void} write */
export function searchBox(hint, write) {
  const element = h("input", { type: "search", placeholder: hint, "aria-label": hint, spellcheck: false });
  element.oninput = () => write(element.value);
  return element;
}

/**
 * A box for a text of the view.
 * @param {"runs" | "tags"} name
 * @param {string} hint
 */
export function viewSearch(name, hint) {
  const element = searchBox(hint, (text) => setView({ [name]: text }, true));
  element.id = `search-${name}`;
  return follow(element, () => {
    if (element.value !== view[name]) element.value = view[name];
  });
}

/** Lets a card take the whole width. @param {string} key */
export const growButton = (key) =>
  pressedIf(
    iconButton("grow", "Larger", () => setView({ wide: toggled(view.wide, key) })),
    () => view.wide.includes(key),
  );

/**
 * Makes a button open a panel below itself. Escape or a click elsewhere closes it.
 * @param {HTMLButtonElement} button
 * @param {(close: () => void) => Child} content
 */
export function menu(button, content) {
  const panel = h("div.menu", { popover: "auto" });
  button.popoverTargetElement = panel;
  panel.addEventListener("beforetoggle", (event) => {
    if (event.newState !== "open") return;
    fill(
      panel,
      content(() => panel.hidePopover()),
    );
    const box = button.getBoundingClientRect();
    const [room, below] = [document.documentElement.clientWidth, innerHeight - box.bottom];
    const opensDown = below > Math.min(340, box.top);
    panel.style.setProperty("--left", `${box.left > room / 2 ? box.right - 300 : box.left}px`);
    Object.assign(panel.style, {
      top: opensDown ? `${box.bottom + 4}px` : "auto",
      bottom: opensDown ? "auto" : `${innerHeight - box.top + 4}px`,
      maxHeight: `${(opensDown ? below : box.top) - 12}px`,
    });
  });
  return [button, panel];
}

/** @param {Child} text @param {string} purpose */
export const menuButton = (text, purpose) => h("button.chip", { "aria-label": purpose }, text, icon("chevron"));

/** @param {Child} text @param {boolean} checked @param {() => void} onchange @param {string} key */
export const checkItem = (text, checked, onchange, key, type = "checkbox") =>
  h("label.item", h("input", { type, checked, onchange, "data-key": key }), h("span.text", text));

const LISTED = 60;

/**
 * A list to tick names in, with a search box if it is long.
 * @param {string} hint
 * @param {string[]} names
 * @param {() => string[]} read
 * @param {(name: string) => void} pick
 */
export function checkList(hint, names, read, pick, type = "checkbox") {
  let query = "";
  const search = searchBox(hint, (text) => {
    query = text;
    update();
  });
  // In a long list the ticked names come first, or they could not be found again.
  const ordered = names.length > LISTED ? [...new Set([...read(), ...names])] : names;
  const list = h("div.list");
  const refresh = () => {
    const found = ordered.filter(matcher(query));
    const items = found
      .slice(0, LISTED)
      .map((name) => checkItem(name, read().includes(name), () => pick(name), name, type));
    fill(
      list,
      items,
      found.length > LISTED && h("p.soft", `Search to reach the other ${formatCount(found.length - LISTED)}.`),
    );
  };
  return [names.length > 8 && search, follow(list, refresh, () => [query, read().join("\n")])];
}

/** How much of a long list is shown. The button that ends the list shows more. */
export class Limit {
  /** How often any list was made longer. */
  static raised = 0;

  /** @param {number} count */
  constructor(count) {
    this.count = count;
  }

  /** @param {number} total @param {string} nouns */
  button(total, nouns) {
    const onclick = () => {
      this.count *= 3;
      Limit.raised++;
      update();
    };
    const text = `Show more of ${formatCount(total)} ${nouns}`;
    return total > this.count && h("button.more", { onclick, "data-key": `more ${nouns}` }, text);
  }
}
