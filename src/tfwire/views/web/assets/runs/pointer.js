// What the user points at, which all charts show together. It changes too often to belong in the view.

export const pointer = {
  /** A place on the x axis. @type {number | null} */
  x: null,
  /** The name of a run or group to bring forward. @type {string | null} */
  owner: null,
};

/** @param {Partial<typeof pointer>} changes */
export function pointAt(changes) {
  Object.assign(pointer, changes);
  for (const plot of document.querySelectorAll(".plot")) plot.dispatchEvent(new Event("pointed"));
}

/** The handlers with which an element brings a line forward while it is pointed at. @param {string} owner */
export const pointsAt = (owner) => ({
  onpointerenter: (/** @type {PointerEvent} */ event) => event.pointerType === "mouse" && pointAt({ owner }),
  onpointerleave: () => pointAt({ owner: null }),
});
