// Redriving and discarding dead letters.

import { call, groupPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { act, ask } from "../parts/dialog.js";
import { field, textOf } from "../parts/fields.js";
import { facts } from "../parts/widgets.js";
import { t, word } from "../words/index.js";

/** @typedef {{ key?: string, tag?: string, reason?: string }} Filter */
/** @typedef {{ ids: string[] } | ({ all: true } & Filter)} Selection */

/** A single one is redriven unasked. @param {string} topic @param {string} group @param {Selection} selection */
export function redrive(topic, group, selection) {
  const words = t().redrive;
  const submit = (/** @type {Record<string, string>} */ { spread }) =>
    resolve(
      `${groupPath(topic, group)}/redrive`,
      { ...selection, spread: textOf(spread) },
      words.done,
    );
  if ("ids" in selection && selection.ids.length === 1) return act(() => submit({}));
  ask({
    title: words.title(describe(selection)),
    text: words.text,
    verb: words.verb,
    fields: () => [
      filterView(selection),
      "all" in selection && !selection.reason && h("p.muted", words.expiredStay),
      field("spread", words.spread, { hint: words.spreadHint }),
    ],
    submit,
  });
}

/** @param {string} topic @param {string} group @param {Selection} selection */
export function discard(topic, group, selection) {
  const words = t().discard;
  ask({
    title: words.title(describe(selection)),
    text: words.text,
    verb: words.verb,
    isDestructive: true,
    fields: () => filterView(selection),
    submit: () => resolve(`${groupPath(topic, group)}/discard`, selection, words.done),
  });
}

/** @param {Filter} filter */
export function isNarrowed({ key, tag, reason }) {
  return Boolean(key || tag || reason);
}

/** @param {string} path @param {object} request @param {(count: number) => string} report */
async function resolve(path, request, report) {
  const { done } = await call("POST", path, request);
  return { text: report(done), isWarning: done === 0 };
}

/** @param {Selection} selection */
function describe(selection) {
  if ("ids" in selection) return t().dead.some(selection.ids.length);
  return isNarrowed(selection) ? t().dead.everyMatching : t().dead.every;
}

/** @param {Selection} selection */
function filterView(selection) {
  if ("ids" in selection || !isNarrowed(selection)) return null;
  const { key, tag, reason } = selection;
  return facts([
    [t().content.key, key && visible(key)],
    [t().content.tag, tag && visible(tag)],
    [t().dead.reason, reason && word(t().dead.reasons, reason)],
  ]);
}
