// Choosing when messages fall due.

import { h } from "../lib/dom.js";
import { fromInput, HOUR, now, parseDuration, relative, timeText } from "../lib/time.js";
import { field, row, segments, timeField } from "../parts/fields.js";
import { t } from "../words/index.js";

/** @typedef {import("../parts/dialog.js").Values} Values */

/**
 * Gives the parts of a dialog.
 * @param {Record<string, string>} whens Some of `shift`, `delay`, `time` and `now`, with their names.
 * @param {string} [present] The due time so far, if there is just one.
 */
export function dueChooser(whens, present) {
  const words = t().due;
  const [first] = Object.keys(whens);
  const held = present ?? new Date(now() + HOUR).toJSON();

  /** @param {Values} values */
  function read({ shift, delay, due_at }) {
    return { shift, delay, due_at: fromInput(due_at, held) };
  }

  /** The new due time, or `NaN` if it cannot be told. @param {Values} values */
  function foresee({ when = first, shift = SUGGESTED, delay = SUGGESTED, due_at }) {
    if (when === "shift") return Date.parse(present ?? "") + parseDuration(shift);
    if (when === "delay") return now() + parseDuration(delay);
    return when === "time" ? Date.parse(fromInput(due_at, held) ?? held) : Number.NaN;
  }

  /** @param {Values} values */
  function fields(values) {
    const { when = first } = values;
    const at = foresee(values);
    const span = { value: SUGGESTED, required: true };
    return [
      row(
        segments("when", words.when, whens),
        when === "shift" && field("shift", words.shift, { ...span, hint: words.shiftHint }),
        when === "delay" && field("delay", words.delay, { ...span, hint: words.delayHint }),
        when === "time" && timeField("due_at", t().message.dueAt, held, { required: true }),
      ),
      at > now() &&
        at < LATEST &&
        h("p.muted", words.preview(timeText(at, "weekday"), relative(at))),
    ];
  }

  /** @param {Values} values */
  function warnings(values) {
    const isPast = foresee(values) <= now();
    const isEarlier = !present && parseDuration(values.shift ?? "") < 0;
    return [isPast && words.past, isEarlier && words.earlier];
  }

  return { fields, warnings, read, addsUp: (/** @type {Values} */ { when }) => when === "shift" };
}

const SUGGESTED = "30m";
/** A date cannot be shown for every duration that can be typed. */
const LATEST = Date.UTC(9999, 0);
