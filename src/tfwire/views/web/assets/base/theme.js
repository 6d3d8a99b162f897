// Light or dark. The choice belongs to the person and not to the view, so it is kept in the browser, not the address.

import { update } from "./updates.js";

const KEY = "tfwire-theme";
const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

/** @param {() => string | null | void} use */
function withStorage(use) {
  try {
    return use();
  } catch {
    // A sandboxed frame has no storage.
    return null;
  }
}

let chosen = withStorage(() => localStorage.getItem(KEY));
let printing = false;
/** @type {Map<string, string>} */
const inks = new Map();

function apply() {
  root.dataset.theme = printing ? "light" : chosen || (system.matches ? "dark" : "light");
  inks.clear();
  update();
}

/** Changes whenever pictures must be painted again in other colours. */
export const theme = () => `${root.dataset.theme} ${printing}`;
export const isPrinting = () => printing;

export function switchTheme() {
  const other = root.dataset.theme === "dark" ? "light" : "dark";
  chosen = other;
  withStorage(() => localStorage.setItem(KEY, other));
  apply();
}

/** One of the colours of theme.css, for a canvas. @param {string} name */
export function ink(name) {
  const color = inks.get(name) ?? getComputedStyle(root).getPropertyValue(`--${name}`).trim();
  inks.set(name, color);
  return color;
}

system.addEventListener("change", apply);
for (const name of ["beforeprint", "afterprint"]) {
  addEventListener(name, () => {
    printing = name === "beforeprint";
    apply();
  });
}
apply();
