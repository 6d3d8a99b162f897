// The source of data for `tfwire serve`. Every address is relative, so a proxy or a path prefix needs no setting.

import { unpack } from "./packet.js";

const RETRY_MS = 1000;

// The token leaves the address bar, where it would be copied with a link. It still goes with each request, because a
// notebook's frame may not be allowed a cookie.
const token = new URLSearchParams(location.search).get("token");
if (token && window === top) history.replaceState(null, "", location.pathname + location.hash);

/** @param {string} url */
export function withToken(url) {
  if (!token || url.startsWith("data:")) return url;
  return `${url}${url.includes("?") ? "&" : "?"}token=${encodeURIComponent(token)}`;
}

/** @param {string} name */
function asking(name) {
  return async (/** @type {object} */ question) => {
    const request = { method: "POST", body: JSON.stringify(question), headers: { "Content-Type": "application/json" } };
    const response = await fetch(withToken(`api/${name}`), request).catch(() => {
      throw new Error("The server does not answer.");
    });
    if (!response.ok) throw new Error((await response.text()).slice(0, 500), { cause: response.status });
    return unpack(await response.arrayBuffer());
  };
}

/** @type {Source} */
export const server = {
  catalogue: asking("catalogue"),
  curves: asking("curves"),
  table: asking("table"),
  steps: asking("steps"),
  frames: asking("frames"),
  details: asking("details"),
};

/**
 * Hear of changes for as long as the page is open.
 * @param {(change: Change) => void} changed
 * @param {() => void} lost
 */
export function listen(changed, lost) {
  /** @type {EventSource | undefined} */
  let stream;
  let timer = 0;

  function connect() {
    clearTimeout(timer);
    stream?.close();
    // A browser opens six connections to a server, so the streams of hidden tabs would starve the one in use.
    if (document.hidden) return;
    stream = new EventSource(withToken("api/changes"));
    stream.onmessage = (event) => changed(JSON.parse(event.data));
    stream.onerror = () => {
      // The browser would itself give up for good at a proxy's error page.
      stream?.close();
      timer = setTimeout(connect, RETRY_MS);
      lost();
    };
  }

  document.addEventListener("visibilitychange", connect);
  connect();
}
