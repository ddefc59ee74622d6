// The counts of topics and groups, as tiles and as columns.

import { h } from "../lib/dom.js";
import { compact, number } from "../lib/format.js";
import { duration, MINUTE } from "../lib/time.js";
import { t } from "../words/index.js";
import { count, pill } from "./widgets.js";

/** From here on, a group's lag calls for attention. */
export const NOTABLE_LAG_MS = MINUTE;

/** Counts add up, and the lag is the longest. @param {Counts[]} groups @returns {Counts} */
export function total(groups) {
  const sums = { ready: 0, leased: 0, retrying: 0, dead: 0, lag_ms: 0 };
  for (const group of groups) {
    for (const state of STATES) sums[state] += group[state];
    sums.lag_ms = Math.max(sums.lag_ms, group.lag_ms);
  }
  return sums;
}

/** @param {Topic[]} topics */
export function topicTiles(topics) {
  const scheduled = topics.reduce((sum, topic) => sum + topic.scheduled, 0);
  const counts = total(topics.flatMap((topic) => topic.groups));
  return h("dl.card.tiles", countTile("scheduled", scheduled), stateTiles(counts));
}

/** @param {Group} group */
export function groupTiles(group) {
  const isLagging = group.lag_ms >= NOTABLE_LAG_MS;
  const lag = group.lag_ms ? duration(group.lag_ms) : t().counts.noLag;
  const look = isLagging ? "retrying loud" : "done";
  return h("dl.card.tiles", tile("lag", look, lag), stateTiles(group));
}

/** @template Row @param {(row: Row) => Counts} countsOf */
export function countColumns(countsOf) {
  const states = STATES.map((state) => ({
    label: t().counts[state],
    kind: "number",
    cell: (/** @type {Row} */ row) =>
      count(countsOf(row)[state], isTrouble(state) ? `${state} loud` : ""),
  }));
  const cell = (/** @type {Row} */ row) => {
    const lag = countsOf(row).lag_ms;
    const look = lag >= NOTABLE_LAG_MS ? "retrying loud" : !lag && "zero";
    return h("span.count", { class: look }, lag ? duration(lag) : "—");
  };
  return [...states, { label: t().counts.lag, kind: "number", cell }];
}

/** @param {Group} group */
export function groupPill(group) {
  const { paused, lagging, active } = t().group;
  if (group.paused) return pill("idle", paused);
  return group.lag_ms >= NOTABLE_LAG_MS ? pill("retrying", lagging) : pill("done", active);
}

const STATES = /** @type {const} */ (["ready", "leased", "retrying", "dead"]);

/** @typedef {(typeof STATES)[number] | "scheduled"} State */

/** @param {State} state */
function isTrouble(state) {
  return state === "retrying" || state === "dead";
}

/** @param {Counts} counts */
function stateTiles(counts) {
  return STATES.map((state) => countTile(state, counts[state]));
}

/** @param {State} state @param {number} value */
function countTile(state, value) {
  const look = value > 0 && isTrouble(state) ? `${state} loud` : state;
  return tile(
    state,
    look,
    h("span", { title: number(value) }, (value < 1e6 ? number : compact)(value)),
  );
}

/** @param {State | "lag"} name @param {string} look @param {import("../lib/dom.js").Child} value */
function tile(name, look, value) {
  return h(
    "div.tile",
    { class: look, "data-count": name },
    h("dt", h("i.dot"), t().counts[name]),
    h("dd.figure", value),
    h("dd.muted", t().counts.meanings[name]),
  );
}
