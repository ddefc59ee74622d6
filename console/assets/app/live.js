// Keeps the open page up to date, and knows why it is not.

import { codeOf } from "../lib/api.js";
import { redraw } from "../lib/dom.js";
import { forgetRoles, loadRoles, may } from "../lib/roles.js";
import { followServerClock, now } from "../lib/time.js";
import { loadStoreNotices } from "./store-notices.js";

/**
 * @typedef {object} Page
 * @property {() => { text: string, href?: string }[]} trail From the top down to the page itself.
 * @property {(hasChanged: boolean) => Promise<unknown>} load Called again and again. Lists are read
 *   only the first time and after the viewer's own changes, so that no row moves under the pointer.
 * @property {() => import("../lib/dom.js").Child} view
 */

/**
 * @typedef {object} Visit
 * @property {Page} page
 * @property {string} place Visits of the same place keep their focus and scroll position.
 * @property {AbortController} closer
 * @property {boolean} hasChanged
 * @property {number} [loadedAt]
 * @property {unknown} [error] Why the latest load failed.
 */

/** The old page stays on show until the new one has loaded. */
export const live = {
  /** @type {Visit | undefined} */
  shown: undefined,
  /** @type {Visit | undefined} */
  wanted: undefined,
};

/** @param {string} place @param {(closed: AbortSignal) => Page} makePage */
export function visit(place, makePage) {
  const closer = new AbortController();
  live.wanted?.closer.abort();
  live.wanted = { page: makePage(closer.signal), place, closer, hasChanged: true };
  redraw();
  update(live.wanted);
}

/** Shows the effect of a change, lists included. */
export async function refresh() {
  if (!live.wanted) return;
  live.wanted.hasChanged = true;
  await update(live.wanted);
}

const PAUSE_MS = 2000;
/** Loading takes at most a tenth of the time, so that a slow server is not pressed. */
const PAUSES_PER_LOAD = 10;
const LONGEST_PAUSE_MS = 15_000;

let updateTimer = 0;
let updates = 0;

/** @param {Visit} current */
async function update(current) {
  clearTimeout(updateTimer);
  const turn = ++updates;
  const started = performance.now();
  const error = await load(current).catch((error) => error);
  if (turn !== updates) return;
  current.error = error;
  if (!error) [current.loadedAt, current.hasChanged] = [now(), false];
  // The server may come back with other tokens.
  if (codeOf(error) === "unauthorized") forgetRoles();
  live.shown = current;
  redraw();
  if (codeOf(error) === "unauthorized") return;
  const pause = error ? 0 : (performance.now() - started) * PAUSES_PER_LOAD;
  updateTimer = window.setTimeout(
    () => document.hidden || update(current),
    Math.min(Math.max(pause, PAUSE_MS), LONGEST_PAUSE_MS),
  );
}

/** @param {Visit} current */
async function load({ page, hasChanged }) {
  await loadRoles();
  await Promise.all([
    may("read") && followServerClock(),
    loadStoreNotices(),
    page.load(hasChanged),
  ]);
}

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && live.wanted) update(live.wanted);
});
