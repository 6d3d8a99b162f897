// The tab of data sets, with what `tfwire show` says of each.

import { card, h } from "../base/dom.js";
import { formatBytes, formatCount, plural } from "../base/format.js";
import { bytesColumn, table } from "../base/table.js";
import { picker, shareColumn, tile } from "./parts.js";

/** @param {FeatureRow[]} rows @param {string} name @param {"lengths" | "steps"} field */
function countsColumn(rows, name, field) {
  /** @param {FeatureRow} row */
  const show = (row) => {
    const { min = 0, max = 0 } = row[field] ?? {};
    return min === max ? formatCount(min) : `${formatCount(min)} to ${formatCount(max)}`;
  };
  const value = (/** @type {FeatureRow} */ row) => row[field]?.mean;
  return rows.some((row) => row[field]) && { name, value, show, number: true, descending: true };
}

/** @param {DatasetDetails} details */
function dataset({
  records,
  records_read: read,
  shards,
  bytes,
  compression,
  tfds,
  split,
  notes,
  damage,
  damaged_ranges: damaged,
  features,
}) {
  const rest = records === null ? "the features describe these" : "";
  return [
    damage.length > 0 &&
      h(
        "div.card.answer.alarm",
        h("b", plural(damaged, "damaged range")),
        damage.map((text) => h("p", text)),
      ),
    h(
      "div.tiles",
      tile("Records", `${records === null ? "at least " : ""}${formatCount(records ?? read)}`, rest),
      tile("Size", formatBytes(bytes), compression.join(", ")),
      tile("Shards", formatCount(shards)),
      tfds && tile("TensorFlow Datasets", tfds.name, [tfds.version, split].filter(Boolean).join(", ")),
    ),
    notes.map((note) => h("p.soft", note)),
    card(
      "Features",
      null,
      table(
        [
          { name: "feature", value: (row) => row.name },
          { name: "type", value: (row) => row.type, show: (row) => h("code", row.type) },
          countsColumn(features, "values", "lengths"),
          countsColumn(features, "steps", "steps"),
          { name: "records", value: (row) => row.records, number: true, descending: true },
          bytesColumn("size", (row) => row.bytes),
          shareColumn((row) => row.share),
          { name: "sample", value: (row) => row.sample },
          features.some((row) => row.labels) && { name: "labels", value: (row) => row.labels?.join(", ") },
        ],
        features,
      ),
    ),
  ];
}

export const datasetsTab = () => picker("datasets", ({ bytes }) => bytes !== null && formatBytes(bytes), dataset);
