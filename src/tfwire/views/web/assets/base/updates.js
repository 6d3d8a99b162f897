// How the page keeps up: an element registers a function, and `update` calls those of all that are in the document.

/** @type {WeakMap<Element, () => void>} */
const followers = new WeakMap();

/**
 * A function that computes again only when one of its inputs is no longer the same value.
 * @template T
 * @param {() => unknown[]} inputs
 * @param {() => T} compute
 * @returns {() => T}
 */
export function memo(inputs, compute) {
  /** @type {{ given: unknown[], result: T } | undefined} */
  let last;
  return () => {
    const given = inputs();
    if (last?.given.length !== given.length || last.given.some((value, at) => !Object.is(value, given[at]))) {
      last = { given, result: compute() };
    }
    return last.result;
  };
}

/**
 * Call `refresh` now and at each update or, with `inputs`, at each update that changed one of them.
 * @template {HTMLElement} E
 * @param {E} element
 * @param {(element: E) => void} refresh
 * @param {() => unknown[]} [inputs]
 */
export function follow(element, refresh, inputs) {
  const run = inputs ? memo(inputs, () => refresh(element)) : () => refresh(element);
  followers.set(element, run);
  element.dataset.follows = "";
  run();
  return element;
}

export function update() {
  const done = new Set();
  // A refresh may bring back elements that were out of the document, such as those of another tab.
  for (let before = -1; before < done.size; ) {
    before = done.size;
    for (const element of document.querySelectorAll("[data-follows]")) {
      if (done.has(element) || !element.isConnected) continue;
      done.add(element);
      followers.get(element)?.();
    }
  }
}

// A click is lost if its element is replaced while the button is down.
const LONGEST_CLICK_MS = 500;
let [pressedAt, timer] = [-Infinity, 0];
addEventListener("pointerdown", () => {
  pressedAt = performance.now();
});
addEventListener("click", () => {
  pressedAt = -Infinity;
});

/** An update for new data, which waits for a click that has begun. */
export function updateSoon() {
  clearTimeout(timer);
  timer = setTimeout(() => (performance.now() - pressedAt < LONGEST_CLICK_MS ? updateSoon() : update()));
}
