// Redriving and discarding dead letters.

import { call, getCount, groupPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { act, ask, askAfterCount } from "../parts/dialog.js";
import { field, textOf } from "../parts/fields.js";
import { filterFacts } from "../parts/filter-facts.js";
import { t } from "../words/index.js";

/** @typedef {import("../lib/api.js").Filter} Filter */
/** @typedef {"redrive" | "discard"} Action */

/**
 * Those letters that matched the `filter` when they were counted.
 * @typedef {{ filter: Filter } & Pick<DeadSummary, "count" | "died_by">} Counted
 */

/**
 * A single one is redriven unasked.
 * @param {Action} action @param {string} topic @param {string} group @param {string[]} ids
 */
export function resolveChosen(action, topic, group, ids) {
  const path = groupPath(topic, group);
  if (action === "redrive" && ids.length === 1) {
    return act(`redrive ${path}/${ids[0]}`, () => resolve(action, path, { ids }));
  }
  ask(question(action, path, { ids }, t().dead.some(ids.length)));
}

/** @param {Action} action @param {string} topic @param {string} group @param {Filter} filter */
export function resolveMatching(action, topic, group, filter) {
  const path = groupPath(topic, group);
  askAfterCount(isNarrowed(filter) ? t()[action].matching : t()[action].all, async () => {
    const summary = await loadSummary(path, filter);
    const { died_by } = summary;
    const sparesExpired = action === "redrive" && !filter.reason;
    const spared = sparesExpired
      ? (await loadSummary(path, { ...filter, reason: "expired", died_by })).count
      : 0;
    const note = spared > 0 && h("p.muted", t().redrive.expiredStay(spared));
    const count = summary.count - spared;
    if (count > 0) return bulkQuestion(action, path, { filter, count, died_by }, note);
    return note && { title: t().redrive.all, fields: () => note };
  });
}

/** @param {Action} action @param {string} topic @param {string} group @param {Counted} counted */
export function resolveCounted(action, topic, group, counted) {
  ask(bulkQuestion(action, groupPath(topic, group), counted));
}

/** @param {string} path A group's. @param {Filter} filter @returns {Promise<DeadSummary>} */
export function loadSummary(path, filter) {
  return getCount(`${path}/dead-summary`, filter);
}

/** @param {Filter} filter */
export function isNarrowed(filter) {
  return Object.values(filter).some((value) => value !== undefined);
}

/** @param {Action} action @param {string} path @param {Counted} counted @param {Child} [note] */
function bulkQuestion(action, path, { filter, count, died_by }, note) {
  const details = [filterFacts(filter), note, h("p.muted", t().dead.laterStay)];
  return question(action, path, { all: true, ...filter, died_by }, t().dead.some(count), details);
}

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {{ ids?: string[], all?: true, died_by?: string, spread?: string }} Request */

/**
 * @param {Action} action @param {string} path @param {Request} request @param {string} which
 * @param {Child} [details]
 * @returns {import("../parts/dialog.js").Dialog}
 */
function question(action, path, request, which, details) {
  const { title, text, verb } = t()[action];
  const { spread, spreadHint } = t().redrive;
  return {
    title: title(which),
    text,
    verb,
    isDestructive: action === "discard",
    fields: () => [details, action === "redrive" && field("spread", spread, { hint: spreadHint })],
    submit: (values) => resolve(action, path, { ...request, spread: textOf(values.spread) }),
  };
}

/** @param {Action} action @param {string} path @param {Request} request */
async function resolve(action, path, request) {
  const { done } = await call("POST", `${path}/${action}`, request);
  return {
    text: t()[action].done(done),
    isWarning: done === 0,
    change: { path, ids: request.ids },
  };
}
