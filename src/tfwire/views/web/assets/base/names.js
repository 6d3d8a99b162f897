// Ordering, matching and shortening names.

/** Natural order: "run2" comes before "run10", and "lr0.003" before "lr0.01". @param {string} name */
const sortKey = (name) =>
  name
    .toLowerCase()
    .replace(/(\d+)(\.\d+(?![.\d]))?/g, (_, whole, fraction) => whole.padStart(20, "0") + (fraction ?? ""));

/** @template T @param {T[]} items @param {(item: T) => string} nameOf */
export function naturally(items, nameOf = String) {
  return items
    .map((item) => ({ item, key: sortKey(nameOf(item)) }))
    .sort((a, b) => (a.key < b.key ? -1 : a.key > b.key ? 1 : 0))
    .map(({ item }) => item);
}

/** @param {string} source */
function regex(source) {
  try {
    return new RegExp(source, "is");
  } catch {
    // The query is half typed, or was not meant as a regular expression.
    return null;
  }
}

/**
 * A test for names. A query with * or ? and no other special character is a glob for the whole name or its last
 * folders. Any other is text to look for, or a regular expression. Case does not matter.
 * @param {string} query
 * @returns {(name: string) => boolean}
 */
export function matcher(query) {
  const text = query.trim().toLowerCase();
  const isGlob = /[*?]/.test(text) && !/[\\^$|(){}+]|\.\*./.test(text);
  const glob = text.replaceAll(".", "\\.").replaceAll("?", ".").replace(/\*+/g, ".*").replaceAll("[!", "[^");
  const pattern = isGlob ? regex(`(^|/)${glob}$`) : /[\\^$|([*+?{]/.test(text) ? regex(query.trim()) : null;
  return (name) => name.toLowerCase().includes(text) || Boolean(pattern?.test(name));
}

const LONG_NAME = 26;

/**
 * The names without the folders that all of them start with. If some are long even then, each stretch of words
 * that all of them share at the same place becomes "…".
 * @param {string[]} names
 */
function shortened(names) {
  if (names.length < 2) return names;
  const paths = names.map((name) => name.split("/"));
  let shared = 0;
  while (paths.every((path) => shared < path.length - 1 && path[shared] === paths[0][shared])) shared++;
  const rests = paths.map((path) => path.slice(shared).join("/"));
  if (rests.every((name) => name.length <= LONG_NAME)) return rests;

  const gaps = rests[0].includes(", ") ? /(?<=, )/ : /(?<=[/_, ]|(?<!\de)-)/;
  const words = rests.map((name) => name.split(gaps));
  const fewest = words.reduce((least, own) => Math.min(least, own.length), Infinity);
  /** @param {number} place */
  const isShared = (place) => words.every((own) => own.at(place) === words[0].at(place));
  const fromStart = Array.from({ length: fewest }, (_, place) => isShared(place));
  let fromEnd = 0;
  while (fromEnd < fewest - 1 && isShared(-1 - fromEnd)) fromEnd++;
  const short = words.map((own) => {
    const drops = own.map((_, place) => fromStart[place] || place >= own.length - fromEnd);
    // A word such as "seed_" stays, as it says what the number after it is.
    const marked = own.map((word, place) =>
      drops[place] && (drops[place + 1] !== false || !/^\d/.test(own[place + 1])) ? "\0" : word,
    );
    return marked.join("").replace(/[/_, -]*\0+/g, "…");
  });
  return new Set(short).size === new Set(names).size ? short : rests;
}

/**
 * A short form for each of some names. Where those that tell apart all names are long, it only tells apart these.
 * @param {string[]} names
 * @param {Map<string, string>} amongAll
 */
export function shortNames(names, amongAll) {
  const usual = names.map((name) => amongAll.get(name) ?? name);
  const own =
    names.length > 1 && names.length < amongAll.size && usual.some((name) => name.length > LONG_NAME)
      ? shortened(names)
      : usual;
  return new Map(names.map((name, at) => [name, own[at]]));
}

/** @param {string[]} names */
export const allShortNames = (names) => new Map(shortened(names).map((short, at) => [names[at], short]));
