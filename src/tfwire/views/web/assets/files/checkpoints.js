// The tab of checkpoints.

import { searchBox } from "../base/controls.js";
import { badge, card, fill, h, named } from "../base/dom.js";
import { formatBytes, formatCount, percent, plural } from "../base/format.js";
import { matcher } from "../base/names.js";
import { bytesColumn, table } from "../base/table.js";
import { colorAt, GREY } from "../runs/colors.js";
import { icicle, key, picker, tile } from "./parts.js";

const ROLES = ["model", "optimizer", "bookkeeping"];
/** @param {string} role */
const roleColor = (role) => (role === "bookkeeping" ? GREY : colorAt(ROLES.indexOf(role)));
/** @param {TensorRow} row */
const flaws = ({ stats }) => (stats ? stats.nan + stats.inf : 0);

/** @param {CheckpointDetails} details */
function tensorCard({ tensors, scanned }) {
  /** JSON has NaN and the infinities as text. @param {"min" | "mean" | "max"} name */
  const figure = (name) =>
    scanned && {
      name,
      number: true,
      value: (/** @type {TensorRow} */ { stats }) => (stats && stats[name] !== null ? Number(stats[name]) : null),
    };
  /** @param {number | undefined} count @param {string} word */
  const flag = (count, word) => Boolean(count) && badge(`${formatCount(count ?? 0)} ${word}`, undefined, "bad");
  const isFlawed = tensors.some(flaws);
  /** @type {(import("../base/table.js").Column<TensorRow> | false)[]} */
  const columns = [
    {
      name: "tensor",
      value: (row) => row.readable_name,
      show: (row) => h("span", { title: row.name }, row.readable_name),
    },
    isFlawed && {
      name: "flags",
      value: flaws,
      descending: true,
      show: ({ stats }) => h("span.row", flag(stats?.nan, "NaN"), flag(stats?.inf, "inf")),
    },
    { name: "role", value: (row) => row.role, show: ({ role }) => named({ name: role, color: roleColor(role) }) },
    { name: "dtype", value: (row) => row.dtype },
    { name: "shape", value: (row) => row.elements, descending: true, show: (row) => `[${row.shape.join(", ")}]` },
    bytesColumn("size", (row) => row.nbytes),
    figure("min"),
    figure("mean"),
    figure("max"),
  ];
  const body = h("div");
  /** @param {string} query */
  function search(query) {
    const matches = matcher(query);
    const rows = tensors.filter((row) => [row.readable_name, row.name, row.dtype, row.role].some(matches));
    fill(body, table(columns, rows, isFlawed ? "flags" : "size"));
  }
  search("");
  return card("Tensors", searchBox("Search tensors", search), body);
}

/** @param {CheckpointDetails} details */
function signatureCard({ signatures }) {
  const rows = signatures.flatMap(({ name: signature, inputs, outputs }) => [
    ...inputs.map((one) => ({ ...one, signature, side: "input" })),
    ...outputs.map((one) => ({ ...one, signature, side: "output" })),
  ]);
  /** @type {import("../base/table.js").Column<(typeof rows)[0]>[]} */
  const columns = [
    { name: "signature", value: (row) => row.signature },
    { name: "side", value: (row) => row.side },
    { name: "name", value: (row) => row.name },
    { name: "dtype", value: (row) => row.dtype },
    { name: "shape", value: ({ shape }) => (shape ? `[${shape.map((size) => size ?? "?").join(", ")}]` : "any") },
  ];
  return card("Signatures", null, table(columns, rows));
}

/** @param {CheckpointDetails} details */
function checkpoint(details) {
  const { all, model, optimizer } = details.totals;
  const roles = ROLES.filter((role) => details.totals[role].nbytes);
  const flawed = details.tensors.filter(flaws).length;
  const health = flawed
    ? [plural(flawed, "tensor"), "flagged below"]
    : details.scanned
      ? ["None", "every value was read"]
      : ["Not checked", "see Notes"];
  return [
    h(
      "div.tiles",
      tile("Size", formatBytes(all.nbytes), `${plural(all.tensors, "tensor")}, ${details.title}`),
      tile("Model", formatBytes(model.nbytes), plural(model.elements, "value")),
      tile(
        "Optimizer",
        formatBytes(optimizer.nbytes),
        optimizer.tensors ? `${percent(optimizer.nbytes / all.nbytes)} of the size` : "no state",
      ),
      tile("NaN or infinite", health[0], health[1], flawed > 0),
    ),
    all.nbytes > 0 &&
      card(
        "Size by name scope",
        h("span.soft.hint", "Click to zoom"),
        icicle(details.scopes, all.nbytes, "checkpoint", (name) => roleColor(name.split("/")[0])),
        key(
          roles.map((role) => ({
            name: `${role} ${percent(details.totals[role].nbytes / all.nbytes)}`,
            color: roleColor(role),
          })),
        ),
      ),
    details.signatures.length > 0 && signatureCard(details),
    tensorCard(details),
  ];
}

export const checkpointsTab = () =>
  picker(
    "checkpoints",
    ({ bytes, flawed }) => [
      bytes !== null && formatBytes(bytes),
      Boolean(flawed) && badge("NaN or inf", undefined, "bad"),
    ],
    checkpoint,
  );
