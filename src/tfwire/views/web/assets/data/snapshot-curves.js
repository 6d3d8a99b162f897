// What the server does for a chart, done for a report, which has no Python: smoothing, other x axes and group means.
// The browser tests hold these to the library's results.

/**
 * One tag's curves, end to end. In a thinned curve, `count` is how many logged points a point ends, and `mean` is
 * theirs.
 * `superseded` is 1 where a restart superseded the point, and 2 where only a resume in another folder did.
 * @typedef {Record<"owners" | "sizes" | "logged" | "began" | "step" | "value" | "time", Numbers>
 *   & { mean?: Numbers, count?: Numbers, superseded?: Numbers }} Piece
 */
/** @typedef {{ step: number, x: number, value: number, smoothed: number } & Record<string, number>} Row */

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * Each run's points.
 * @param {Piece} piece
 * @returns {Map<number, Row[]>}
 */
function rowsByRun({ owners, sizes, began, step, value, time, mean = value, count, superseded }) {
  let at = 0;
  /** @param {number} start */
  const next = (start) => {
    const row = { step: step[at], value: value[at], time: time[at], wall: start + time[at], mean: mean[at] };
    return { ...row, count: count?.[at] ?? 1, superseded: superseded?.[at] ?? 0, x: step[at], smoothed: value[at++] };
  };
  return new Map(
    Array.from(owners, (id, curve) => [id, Array.from({ length: sizes[curve] }, () => next(began[curve]))]),
  );
}

/**
 * Rows with rising steps. Several at one step count as their mean.
 * @param {Row[]} rows
 * @returns {Row[]}
 */
function onePerStep(rows) {
  if (rows.every((row, at) => !at || rows[at - 1].step < row.step)) return rows;
  return Array.from(
    Map.groupBy(rows, ({ step }) => step),
    ([step, same]) => {
      const [x, value, smoothed] = ["x", "value", "smoothed"].map(
        (name) => sum(same.map((row) => row[name])) / same.length,
      );
      return { step, x, value, smoothed };
    },
  ).sort((a, b) => a.step - b.step);
}

/**
 * TensorBoard's debiased moving average.
 * @param {Row[]} rows
 * @param {number} weight
 */
function smooth(rows, weight) {
  let [average, share] = [0, 0];
  for (const row of rows) {
    if (row.count && Number.isFinite(row.mean)) {
      const fresh = 1 - weight ** row.count;
      share += fresh * (1 - share);
      average += ((row.mean - average) * fresh) / share;
    }
    if (share && Number.isFinite(row.value)) row.smoothed = average;
  }
}

/**
 * A field of rows with rising steps, at a step between the first and the last.
 * @param {Row[]} rows
 * @param {string} name
 * @param {number} step
 */
function interpolated(rows, name, step) {
  let [low, high] = [0, rows.length - 1];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (rows[middle].step < step) low = middle + 1;
    else high = middle;
  }
  const [before, after] = [rows[low - 1], rows[low]];
  if (after.step === step) return after[name];
  const share = (step - before.step) / (after.step - before.step);
  return before[name] * (1 - share) + after[name] * share;
}

/** @param {Row[]} rows @param {number} step */
const spans = (rows, step) => rows.length > 0 && rows[0].step <= step && step <= rows[rows.length - 1].step;

// Interpolating every trial at the steps of all others takes the square of their number.
const MOST_GROUP_STEPS = 4000;

/**
 * The mean of some trials at each step that any of them logged.
 * @param {Row[][]} trials
 * @param {CurvesQuestion} question
 * @returns {Row[]}
 */
function meanOf(trials, { band, smooth: weight }) {
  const steps = Float64Array.from(new Set(trials.flatMap((rows) => rows.map(({ step }) => step)))).sort();
  const stride = Math.ceil(steps.length / MOST_GROUP_STEPS);
  return Array.from(
    steps.filter((_, at) => (steps.length - 1 - at) % stride === 0),
    (step) => {
      const present = trials.filter((rows) => spans(rows, step));
      const count = present.length;
      const [xs, values, smootheds] = ["x", "value", "smoothed"].map((name) =>
        present.map((rows) => interpolated(rows, name, step)),
      );
      const drawn = weight ? smootheds : values;
      const middle = sum(drawn) / count;
      const deviation = Math.sqrt(sum(drawn.map((value) => (value - middle) ** 2)) / (count - 1 || 1));
      const [low, high] =
        band === "range" ? [Math.min(...drawn), Math.max(...drawn)] : [middle - deviation, middle + deviation];
      return { step, x: sum(xs) / count, value: sum(values) / count, smoothed: middle, low, high, count };
    },
  );
}

/**
 * @param {Piece} piece
 * @param {Piece | null} along The tag for the x axis, if it is one.
 * @param {ListedRun[]} runs
 * @param {CurvesQuestion} question
 * @returns {CurvesAnswer}
 */
export function curvesFrom(piece, along, runs, question) {
  const [byRun, xByRun] = [rowsByRun(piece), along && rowsByRun(along)];
  const trialOf = new Map(runs.map(({ id, trial }) => [id, trial]));
  const { groups, x } = question;

  /** One line from the points of these runs, which continue each other. @param {number[]} ids */
  function lineOf(ids) {
    /** @param {Map<number, Row[]>} all */
    const joined = (all) =>
      ids
        .flatMap((id) => (all.has(id) ? [all.get(id) ?? []] : []))
        .sort((a, b) => a[0].wall - b[0].wall)
        .flat();
    const rows = joined(byRun).filter(({ superseded }) =>
      groups ? !superseded : !question.latest || superseded !== 1,
    );
    if (question.smooth) smooth(rows, question.smooth);
    const xRows = xByRun && onePerStep(joined(xByRun).filter(({ superseded }) => superseded !== 1));
    const placed = xRows ? rows.filter(({ step }) => spans(xRows, step)) : rows;
    for (const row of placed) row.x = xRows ? interpolated(xRows, "value", row.step) : row[String(x)];
    return groups ? onePerStep(placed) : placed;
  }

  const curves = groups
    ? groups.map((ids, owner) => ({
        owner,
        rows: meanOf([...Map.groupBy(ids, (id) => trialOf.get(id)).values()].map(lineOf), question),
      }))
    : (question.runs ?? []).map((owner) => ({ owner, rows: lineOf([owner]) }));
  const filled = curves.filter(({ rows }) => rows.length);
  const rows = filled.flatMap((curve) => curve.rows);
  /** @param {string} name */
  const column = (name) => new Float64Array(rows.map((row) => row[name]));
  const asked = new Set(groups?.flat() ?? question.runs);
  /** @param {Numbers} counts */
  const total = (counts) => sum([...counts.filter((_, curve) => asked.has(piece.owners[curve]))]);
  return {
    owners: Float64Array.from(filled, ({ owner }) => owner),
    sizes: Float64Array.from(filled, (curve) => curve.rows.length),
    logged: total(piece.logged),
    thinned: total(piece.sizes) < total(piece.logged),
    breaks: new Float64Array(rows.flatMap((row, at) => (at && row.step < rows[at - 1].step ? [at] : []))),
    x: column("x"),
    step: column("step"),
    value: column("value"),
    smoothed: question.smooth ? column("smoothed") : undefined,
    ...(groups ? { low: column("low"), high: column("high"), count: column("count") } : { wall: column("wall") }),
  };
}
