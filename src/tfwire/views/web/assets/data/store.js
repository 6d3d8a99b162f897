// What the page knows of the files: the catalogue, which tags have changed, and whether the server still answers.

import { naturally } from "../base/names.js";
import { memo, update, updateSoon } from "../base/updates.js";
import { entry } from "../base/view.js";
import { listen, server } from "./live.js";
import { isSnapshot, snapshot } from "./snapshot.js";

export const source = isSnapshot ? snapshot : server;

export const store = {
  // Nothing is drawn before `connected` has set it.
  catalogue: /** @type {Catalogue} */ ({}),
  /** @type {Progress} */
  loading: null,
  /** Why the page is not current, if it is not. */
  trouble: "",
};

let clock = 0;
let everythingChanged = 0;
/** @type {Map<string, number>} */
const tagChanged = new Map();

/** A number that rises whenever the data of one of these tags changes. @param {string[]} tags */
export const stampOf = (tags) => Math.max(everythingChanged, ...tags.map((tag) => tagChanged.get(tag) ?? 0));
export const isLoading = () => store.loading !== null;

const tagLists = memo(
  () => [store.catalogue],
  () => /** @type {Partial<Record<Kind, string[]>>} */ ({}),
);

/** @param {Kind} kind */
export function tagsOf(kind) {
  const lists = tagLists();
  lists[kind] ??= naturally(Object.keys(store.catalogue.tags[kind] ?? {}));
  return lists[kind];
}

/**
 * The ids of the runs that have a tag.
 * @param {Kind} kind
 * @param {string} tag
 * @returns {number[] | undefined}
 */
export const runsWith = (kind, tag) => store.catalogue.sets[entry(store.catalogue.tags[kind] ?? {}, tag) ?? -1];

/** @param {unknown} [error] */
function noteTrouble(error) {
  const isRefused = error instanceof Error && error.cause === 403;
  store.trouble = isRefused
    ? error.message
    : "The connection to the server is lost, so this is no longer current. Trying again…";
  update();
}

/** @param {Change} change */
async function take(change) {
  const { instance, version } = store.catalogue;
  if (change.instance !== instance || change.catalogue > version) store.catalogue = await source.catalogue({});
  clock++;
  if (!change.tags || (store.loading && !change.loading) || store.trouble) everythingChanged = clock;
  for (const tag of change.tags ?? []) tagChanged.set(tag, clock);
  Object.assign(store, { loading: change.loading, trouble: "" });
  updateSoon();
}

/** Changes that arrive while a catalogue is being fetched are taken together afterwards. */
function followChanges() {
  /** @type {Change | null} */
  let waiting = null;
  let isBusy = false;

  /** @param {Change} change */
  async function changed(change) {
    const earlier = waiting ? waiting.tags : [];
    waiting = { ...change, tags: earlier && change.tags && [...earlier, ...change.tags] };
    if (isBusy) return;
    isBusy = true;
    await connected.catch(() => null);
    while (waiting) {
      const next = waiting;
      waiting = null;
      await take(next).catch(noteTrouble);
    }
    isBusy = false;
  }

  // A broken stream does not say why it broke, and a plain request does.
  listen(changed, () => source.table({ tags: [] }).then(noteTrouble, noteTrouble));
}

/** Resolves once there is a catalogue. */
export const connected = source
  .catalogue({})
  .then((catalogue) => Object.assign(store, { catalogue, loading: catalogue.loading }));

// The stream's first event has everything asked again, so it should arrive before the charts have asked at all.
if (!isSnapshot) followChanges();
