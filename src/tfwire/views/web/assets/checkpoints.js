// The section on checkpoints.

const ROLES = { model: 0, optimizer: 1, bookkeeping: 9 };
const roleColor = (role) => palette[ROLES[role]];

function tensorTable({ tensors, scanned }) {
  const figure = (name) => ({ name, value: ({ stats }) => (stats?.[name] == null ? null : Number(stats[name])), number: true });
  const flaws = ({ stats }) => (stats ? stats.nan + stats.inf : 0);
  const flags = (_, { stats }) =>
    h("span.row", [[stats?.nan, "NaN"], [stats?.inf, "inf"]].map(([n, word]) => n > 0 && h("span.badge.bad", `${formatCount(n)} ${word}`)));
  const columns = [
    { name: "tensor", value: (row) => row.readable_name, show: (name, row) => h("span", { title: row.name }, name) },
    tensors.some(flaws) && { name: "flags", value: flaws, sign: -1, show: flags },
    { name: "role", value: (row) => row.role, show: (role) => named({ name: role, color: roleColor(role) }) },
    { name: "dtype", value: (row) => row.dtype },
    { name: "shape", value: (row) => row.elements, sign: -1, show: (_, row) => `[${row.shape.join(", ")}]` },
    bytesColumn("size", (row) => row.nbytes),
    ...(scanned ? ["min", "mean", "max"].map(figure) : []),
  ].filter(Boolean);
  const order = { name: tensors.some(flaws) ? "flags" : "size", sign: -1 };
  const body = h("div", table(columns, tensors, order));
  const search = searchBox("Search tensors", (matches) => {
    const rows = tensors.filter((row) => [row.readable_name, row.name, row.dtype, row.role].some(matches));
    fill(body, table(columns, rows, order));
  });
  return card("Tensors", search, body);
}

function checkpointDetails(details, { flawed }) {
  const { all, model, optimizer } = details.totals;
  const roles = Object.keys(ROLES).map((role) => [role, details.totals[role].nbytes]).filter(([, size]) => size);
  const health = flawed ? [plural(flawed, "tensor"), "flagged below", true] : ["None", "every value was read"];
  return [
    tiles([
      ["Size", formatBytes(all.nbytes), `${plural(all.tensors, "tensor")}, ${details.format}`],
      ["Model", formatBytes(model.nbytes), plural(model.elements, "value")],
      ["Optimizer", formatBytes(optimizer.nbytes), optimizer.tensors ? `${percent(optimizer.nbytes / all.nbytes)} of the size` : "no state"],
      ["NaN or infinite", ...(details.scanned ? health : ["Not checked", "see Notes"])],
    ]),
    all.nbytes > 0 && card(
      "Size by name scope",
      h("span.soft", "Click to zoom"),
      legend(roles.map(([role, size]) => ({ name: `${role} ${percent(size / all.nbytes)}`, color: roleColor(role) }))),
      icicle(details.scopes, all.nbytes, "checkpoint", (name) => roleColor(name.split("/")[0])),
    ),
    tensorTable(details),
  ];
}

function checkpointsSection(items) {
  const describe = ({ bytes, flawed }) => [formatBytes(bytes), flawed > 0 && h("span.badge.bad", "NaN or inf")];
  return picker("Checkpoints", items, describe, checkpointDetails);
}
