// Tables that sort by any column, and show more rows on request.

const PAGE_ROWS = 200;
const byName = new Intl.Collator("en", { numeric: true }).compare;

// A column has a `name`, a `value` of each row to sort by and, where that is not what to `show`, a function for it.
// `order` holds the sorted column's name and direction, and may be shared with a table that replaces this one.
function table(columns, rows, order = {}) {
  const element = h("div.scroll");
  const classes = (column) => (column.number ? ".number" : "") + (column.divided ? ".divided" : "");
  let limit = PAGE_ROWS;

  function sorted() {
    const column = columns.find(({ name }) => name === order.name);
    if (!column) return rows;
    const absent = (value) => value == null || Number.isNaN(value);
    return rows.toSorted((first, second) => {
      const [a, b] = [column.value(first), column.value(second)];
      if (absent(a) || absent(b)) return absent(a) - absent(b);
      return order.sign * (column.number ? (a > b) - (a < b) : byName(a, b));
    });
  }

  function heading(column, at) {
    const sorts = column.name === order.name;
    const onclick = () => {
      Object.assign(order, { name: column.name, sign: sorts ? -order.sign : (column.sign ?? 1) });
      draw();
      element.querySelectorAll("th button")[at].focus({ preventScroll: true });
    };
    const state = sorts ? { "aria-sort": order.sign > 0 ? "ascending" : "descending" } : {};
    return h(`th${classes(column)}`, state, h("button", { onclick, title: column.name }, column.name));
  }

  function cell(column, row) {
    const value = column.value(row);
    const content = value == null ? "" : (column.show ?? (column.number ? formatNumber : String))(value, row);
    return h(`td${classes(column)}`, content.length > 40 ? { title: content } : {}, content);
  }

  function draw() {
    const body = sorted().slice(0, limit).map((row) => h("tr", columns.map((column) => cell(column, row))));
    const more = () => ((limit *= 4), draw());
    const { scrollLeft, scrollTop } = element;
    fill(
      element,
      h("table", h("thead", h("tr", columns.map(heading))), h("tbody", body)),
      rows.length > limit && h("button.item.link", { onclick: more }, `Show more of ${formatCount(rows.length)} rows`),
      !rows.length && h("p.empty", "Nothing matches."),
    );
    element.scrollTo(scrollLeft, scrollTop);
  }

  draw();
  return element;
}

const bytesColumn = (name, value) => ({ name, value, number: true, sign: -1, show: formatBytes });
