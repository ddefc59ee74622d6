// Keeps the open page up to date, and knows why it is not.

import { codeOf } from "../lib/api.js";
import { redraw } from "../lib/dom.js";
import { forgetRoles, loadRoles, may } from "../lib/roles.js";
import { followServerClock, now } from "../lib/time.js";
import { closeDialog } from "../parts/dialog.js";
import { hideToast } from "../parts/toast.js";
import { loadStoreNotices } from "./store-notices.js";

/**
 * The messages with these `ids`, in the topic or group at `path`. Without `ids`, it may be anything.
 * @typedef {{ path?: string, ids?: string[] }} Change
 */

/**
 * @typedef {object} Page
 * @property {() => { text: string, href?: string }[]} trail From the top down to the page itself.
 * @property {(changes: Change[]) => Promise<unknown>} load Called again and again. Lists are read
 *   only the first time and after the viewer's own `changes`, so that no row moves under the pointer.
 * @property {() => import("../lib/dom.js").Child} view
 * @property {() => void} [leave] Stops what goes on in the background.
 */

/**
 * @typedef {object} Visit
 * @property {Page} page
 * @property {string} place Visits of the same place keep their focus and scroll position.
 * @property {Change[]} changes Those that the page has yet to show.
 * @property {number} scrolled
 * @property {Promise<unknown>} [loading]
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

/**
 * One who comes back to an `entry` of the browser's history finds its page as they left it.
 * @param {string} entry @param {string} place @param {() => Page} makePage
 */
export function visit(entry, place, makePage) {
  if (live.shown) live.shown.scrolled = scrollY;
  live.wanted?.page.leave?.();
  const left = recent.get(entry);
  const isReturn = left && left !== live.wanted;
  live.wanted = isReturn ? left : { page: makePage(), place, changes: [{}], scrolled: 0 };
  recent.delete(entry);
  recent.set(entry, live.wanted);
  for (const old of [...recent.keys()].slice(0, -KEPT_VISITS)) recent.delete(old);
  redraw();
  update(live.wanted);
}

/** Each page shows it at its next load. @param {Change} change */
export function noteChange(change = {}) {
  for (const kept of recent.values()) kept.changes.push(change);
}

export async function reload() {
  if (live.wanted) await update(live.wanted);
}

/** Reads the open page anew, lists included. */
export function refresh() {
  live.wanted?.changes.push({});
  return reload();
}

const KEPT_VISITS = 5;
const PAUSE_MS = 2000;
/** Loading takes at most a tenth of the time, so that a slow server is not pressed. */
const PAUSES_PER_LOAD = 10;
const LONGEST_PAUSE_MS = 15_000;

/** @type {Map<string, Visit>} */
const recent = new Map();
let updateTimer = 0;
let updates = 0;

/** @param {Visit} current */
async function update(current) {
  clearTimeout(updateTimer);
  const turn = ++updates;
  // Otherwise an older answer could arrive last, and stay on show.
  await current.loading;
  if (turn !== updates) return;
  const started = performance.now();
  current.loading = load(current).catch((error) => error);
  const error = await current.loading;
  if (turn !== updates) return;
  current.error = error;
  live.shown = current;
  redraw();
  if (codeOf(error) === "unauthorized") return forgetViewer();
  const pause = error ? 0 : (performance.now() - started) * PAUSES_PER_LOAD;
  updateTimer = window.setTimeout(
    () => document.hidden || update(current),
    Math.min(Math.max(pause, PAUSE_MS), LONGEST_PAUSE_MS),
  );
}

/** @param {Visit} current */
async function load(current) {
  const changes = [...current.changes];
  await loadRoles();
  await Promise.all([
    may("read") && followServerClock(),
    loadStoreNotices(),
    current.page.load(changes),
  ]);
  current.changes.splice(0, changes.length);
  current.loadedAt = now();
}

/** Whoever signs in next sees nothing of this token's, and may have other roles. */
function forgetViewer() {
  forgetRoles();
  recent.clear();
  closeDialog();
  hideToast();
}

document.addEventListener("visibilitychange", () => document.hidden || reload());
