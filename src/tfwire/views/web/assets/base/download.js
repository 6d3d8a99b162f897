// Handing the user a file.

import { h } from "./dom.js";

/** @param {string} name @param {string} suffix @param {Blob} content */
export function download(name, suffix, content) {
  const href = URL.createObjectURL(content);
  h("a", { href, download: `${name.replace(/[^\p{L}\p{N}_+-]+/gu, "_").slice(0, 100)}.${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {Hparam | undefined} value */
function csvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  // A spreadsheet would run a text that starts like a formula.
  const text = /^[=+\-@\t\r]/.test(value) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** @param {(Hparam | undefined)[]} cells */
export const csvLine = (cells) => `${cells.map(csvCell).join(",")}\n`;

/** @param {string} name @param {string[]} lines */
export const downloadCsv = (name, lines) => download(name, "csv", new Blob([lines.join("")], { type: "text/csv" }));
