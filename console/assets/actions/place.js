// Choosing where in its topic a group starts, or seeks to.

import { fromInput, HOUR, now, timeText } from "../lib/time.js";
import { segments, timeField } from "../parts/fields.js";
import { t } from "../words/index.js";

/** @typedef {import("../parts/dialog.js").Values} Values */

/** @param {string} label */
export function placeChooser(label) {
  const anHourAgo = new Date(now() - HOUR).toJSON();
  const read = (/** @type {Values} */ { place, time }) =>
    place === "time" ? fromInput(time, anHourAgo) : place;
  return {
    read,
    fields: (/** @type {Values} */ { place }) => [
      segments("place", label, t().seek.places),
      place === "time" && timeField("time", t().seek.time, anHourAgo, { required: true }),
    ],
    /** A time yet to come skips messages that are still scheduled. @param {Values} values */
    warning(values) {
      const at = Date.parse(read(values) ?? "");
      return at > now() && t().seek.future(timeText(at, "daySecond"));
    },
  };
}
