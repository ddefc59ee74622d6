// A filter spelled out, for one who is about to act on all that it finds.

import { h } from "../lib/dom.js";
import { excerpt } from "../lib/format.js";
import { timeText } from "../lib/time.js";
import { t, word } from "../words/index.js";
import { facts, labelView } from "./widgets.js";

/** @param {import("../lib/api.js").Filter} filter */
export function filterFacts({ key, key_prefix, tag, tenant, from, until, reason, error }) {
  const time = (/** @type {string} */ text) => timeText(Date.parse(text), "weekday");
  /** @type {Parameters<typeof facts>[0]} */
  const rows = [
    [t().content.key, labelView(key)],
    [t().search.keyPrefix, labelView(key_prefix)],
    [t().content.tag, labelView(tag)],
    [t().content.tenant, labelView(tenant)],
    [t().search.from, from && time(from)],
    [t().search.until, until && time(until)],
    [t().dead.reason, reason && word(t().dead.reasons, reason)],
    [t().dead.error, error !== undefined && errorView(error)],
  ];
  const given = rows.filter(([, value]) => value);
  return given.length > 0 && facts(given);
}

/** @param {string | null} error */
export function errorView(error) {
  return error ? h("bdi.failure.mono", excerpt(error, 240)) : h("span.muted", t().dead.noError);
}
