// The page's data, elements and numbers. Names from the files only ever become text nodes.

const pieces = document.querySelectorAll('script[type="text/plain"]');

function unpack(number) {
  const text = atob(pieces[number].textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate")));
}

const loadJson = (number) => unpack(number).json();

async function loadNumbers(number) {
  const planes = new Uint8Array(await unpack(number).arrayBuffer());
  const bytes = new Uint8Array(planes.length);
  const count = planes.length / 8;
  for (let plane = 0; plane < 8; plane++) {
    for (let at = 0; at < count; at++) bytes[at * 8 + plane] = planes[plane * count + at];
  }
  return new Float64Array(bytes.buffer);
}

// h("p.soft", { title }, "text", child). Names with a dash are attributes, or with two, style variables.
function h(spec, ...rest) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(rest[0]?.constructor === Object ? rest.shift() : {})) {
    if (name.startsWith("--")) element.style.setProperty(name, value);
    else if (name.includes("-")) element.setAttribute(name, value);
    else element[name] = value;
  }
  return fill(element, rest);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

// JSON has NaN and the infinities as text.
function formatNumber(given) {
  const value = Number(given);
  if (!Number.isFinite(value) || (Number.isInteger(value) && Math.abs(value) < 1e12)) return formatCount(value);
  const rounded = Number(value.toPrecision(5));
  return Math.abs(rounded) < 1e-4 || Math.abs(rounded) >= 1e7 ? rounded.toExponential() : String(rounded);
}

const formatCount = new Intl.NumberFormat("en-US").format;
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * (share || 0)).toFixed(1)}%`;
const highest = (values) => values.reduce((most, value) => (value > most ? value : most), -Infinity);

function byteUnit(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, size)) / 10));
  return [["B", "KiB", "MiB", "GiB", "TiB"][power], 1024 ** power];
}

function formatBytes(size) {
  const [unit, length] = byteUnit(size);
  return `${(size / length).toFixed(length > 1 ? 1 : 0)} ${unit}`;
}

// Text to look for, whatever its case, or a regular expression.
function matcher(query) {
  const plain = query.trim().toLowerCase();
  let pattern = null;
  try {
    pattern = new RegExp(query.trim(), "i");
  } catch {
    // Half typed, or not meant as one.
  }
  return (text) => text.toLowerCase().includes(plain) || Boolean(pattern?.test(text));
}

const searchBox = (hint, changed) =>
  h("input", { type: "search", placeholder: hint, "aria-label": hint, oninput: (e) => changed(matcher(e.target.value)) });

// Buttons of which one is pressed. `options` has a [value, text] for each.
function choice(purpose, options, chosen, changed) {
  const press = (value) => buttons.forEach((button, at) => button.setAttribute("aria-pressed", options[at][0] === value));
  const buttons = options.map(([value, text]) => h("button", { onclick: () => (press(value), changed(value)) }, text));
  press(chosen);
  return h("div.choice", { role: "group", "aria-label": purpose }, buttons);
}

const dot = (color) => h("span.dot", { "--color": color });
// The end of a name says most, so it is the start that gives way.
const label = (name) => h("span.name", { title: name }, h("bdi", { dir: "ltr" }, name));
const named = ({ name, color }) => h("span.row", dot(color), label(name));
const legend = (entries) => h("div.row.legend", entries.map(named));
const card = (title, extras, ...body) => h("div.card", h("div.row", h("h4", label(title)), extras), body);

function growButton() {
  const onclick = (event) => event.target.closest(".card").classList.toggle("wide");
  return h("button.grow", { onclick, title: "Larger or smaller", "aria-label": "Larger or smaller" }, "⤢");
}

// Each is [heading, figure, remark, whether it is bad news].
const tiles = (entries) =>
  h("div.tiles", entries.filter(Boolean).map(([heading, figure, remark, bad]) =>
    h("div.card", h("span.soft", heading), h(bad ? "strong.bad" : "strong", figure), h("span.soft", remark))));

// One of several things at a time: a list at the side, and what `show` makes of the chosen one's details.
function picker(heading, items, describe, show) {
  const main = h(items.length > 1 ? "main" : "main.alone");
  async function pick(item) {
    buttons.forEach((button, at) => button.setAttribute("aria-current", items[at] === item));
    const details = await loadJson(item.details);
    forget(main);
    fill(main, h("h2", item.label), show(details, item));
    scrollTo(0, 0);
  }
  const buttons = items.map((item) =>
    h("button.item", { onclick: () => pick(item) }, h("span.row", label(item.label)), h("span.row.soft", describe(item))));
  pick(items[0]);
  return items.length > 1 ? h("div.split", h("aside", h("h3", heading), h("div.list", buttons)), main) : main;
}

const tip = document.getElementById("tip");
const hideTip = () => (tip.hidden = true);
addEventListener("scroll", hideTip);

// A small table beside the pointer.
function showTip(event, rows, header) {
  const line = (cell) => (cells) => h("tr", cells.map((content, at) => h(at ? `${cell}.number` : cell, content)));
  fill(tip, h("table", header && line("th")(header), rows.map(line("td"))));
  Object.assign(tip.style, { left: 0, top: 0 });
  tip.hidden = false;
  const place = (at, size, room) => `${Math.max(4, at + size + 24 > room ? at - size - 16 : at + 16)}px`;
  const [left, top] = [place(event.clientX, tip.offsetWidth, innerWidth), place(event.clientY, tip.offsetHeight, innerHeight)];
  Object.assign(tip.style, { left, top });
}
