// The tabs and the theme.

let palette;

function notesSection({ problems, notes }) {
  const list = (title, items) => items.length > 0 && card(title, null, h("ul.notes", items.map((item) => h("li", item))));
  return h(
    "main.alone",
    list("Problems with the input", problems),
    list("Thinned or left out", notes),
    problems.length + notes.length === 0 && h("p.empty", "Nothing was thinned or left out."),
  );
}

function start(report) {
  palette = report.palette;
  const { logs, checkpoints, memory, problems, notes } = report;
  const tabs = [
    logs && ["Runs", logs.runs.length, () => runsSection(logs)],
    checkpoints.length && ["Checkpoints", checkpoints.length, () => checkpointsSection(checkpoints), checkpoints.some((one) => one.flawed)],
    memory.length && ["Memory", memory.length, () => memorySection(memory), memory.some((one) => one.finding)],
    ["Notes", problems.length + notes.length, () => notesSection(report), problems.length],
  ].filter(Boolean).map(([name, count, make, alarm]) => {
    const badge = count > 0 && h(alarm ? "span.badge.bad" : "span.badge", formatCount(count));
    return { make, link: h("a", { href: `#${name.toLowerCase()}` }, name, badge) };
  });
  const sections = fill(document.getElementById("sections"));

  function open(chosen) {
    chosen.element ??= sections.appendChild(chosen.make());
    for (const tab of tabs) {
      tab.link.setAttribute("aria-current", tab === chosen);
      if (tab.element) tab.element.hidden = tab !== chosen;
    }
    scrollTo(0, 0);
  }

  const follow = () => open(tabs.find(({ link }) => link.hash === location.hash) ?? tabs[0]);
  fill(document.getElementById("tabs"), tabs.map(({ link }) => link));
  addEventListener("hashchange", follow);
  follow();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => redraw(document.body, ".chart, canvas");
document.getElementById("theme").onclick = () => {
  const { style } = document.documentElement;
  style.colorScheme = (style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches) ? "light" : "dark";
  prefersDark.onchange();
};

loadJson(pieces.length - 1).then(start);
