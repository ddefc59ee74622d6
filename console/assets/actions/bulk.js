// Cancelling and moving all the scheduled messages that a search finds.

import { call, filled, topicPath } from "../lib/api.js";
import { pinned } from "../lib/listing.js";
import { followServerClock } from "../lib/time.js";
import { askAfterCount, Caution } from "../parts/dialog.js";
import { filterFacts } from "../parts/filter-facts.js";
import { t } from "../words/index.js";
import { dueChooser } from "./due.js";

/** @typedef {import("../lib/api.js").Filter} Filter */

/** The server's `where` for a search, if one says the same. @param {Filter} filter */
export function whereOf({ key, state, key_prefix, tag, tenant, from, until }) {
  const where = filled({ key_prefix, tag, tenant, from, until });
  return !key && state !== "due" && Object.keys(where).length > 0 ? where : undefined;
}

/** @param {string} topic @param {Filter} where */
export function cancelWhere(topic, where) {
  const words = t().bulk.cancel;
  askAfterCount(words.open, async () => {
    const { count, apply } = await counted(`${topicPath(topic)}/cancel`, "cancelled", where);
    return (
      count > 0 && {
        title: words.title(count),
        text: words.text,
        verb: words.verb,
        isDestructive: true,
        fields: () => filterFacts(where),
        submit: () => apply({}, words.done),
      }
    );
  });
}

/** @param {string} topic @param {Filter} where */
export function rescheduleWhere(topic, where) {
  const words = t().bulk.reschedule;
  askAfterCount(words.open, async () => {
    const path = `${topicPath(topic)}/reschedule`;
    const { count, apply } = await counted(path, "rescheduled", where, { delay: "0s" });
    const { read, fields, ...due } = dueChooser(t().reschedule.whens);
    return (
      count > 0 && {
        title: words.title(count),
        verb: t().reschedule.verb,
        ...due,
        fields: (values) => [filterFacts(where), fields(values)],
        submit: (values) => apply(read(values), words.done),
      }
    );
  });
}

/**
 * @param {string} path @param {"cancelled" | "rescheduled"} field
 * @param {Filter} conditions @param {object} [trial] What else a dry run needs.
 */
async function counted(path, field, conditions, trial) {
  // Messages that were due all along are not worth reporting as too late.
  const where = pinned({ ...conditions, state: "scheduled" }, await followServerClock());
  /** @returns {Promise<number>} */
  const dryRun = async () => (await call("POST", path, { where, ...trial, dry_run: true }))[field];
  const count = await dryRun();
  let isWarned = false;

  /** @param {object} request @param {(count: number) => string} report */
  async function apply(request, report) {
    // It warns only once, since on a busy topic the count may never stop growing.
    const latest = isWarned ? count : await dryRun();
    if (latest > count) {
      isWarned = true;
      throw new Caution(t().bulk.grown(latest));
    }
    const { [field]: done, too_late } = await call("POST", path, { where, ...request });
    const text = too_late > 0 ? `${report(done)} ${t().bulk.tooLate(too_late)}` : report(done);
    return { text, isWarning: done === 0 || too_late > 0 };
  }

  return { count, apply };
}
