// Creating, changing and deleting a schedule.

import { call, topicPath } from "../lib/api.js";
import { fromInput, zoneName } from "../lib/time.js";
import { ask } from "../parts/dialog.js";
import {
  field,
  folded,
  nameField,
  numberOf,
  row,
  segments,
  select,
  textOf,
  timeField,
} from "../parts/fields.js";
import { t } from "../words/index.js";
import { contentFields, headersField, readContent } from "./content.js";
import { put } from "./topic.js";

/** @param {string} topic @param {Schedule} [schedule] Without one, a new schedule is made. */
export function editSchedule(topic, schedule) {
  const words = t().schedule;
  const message = schedule?.message ?? {};
  const firstRule = schedule?.every ? "every" : "cron";
  ask({
    title: schedule ? t().common.settingsOf(schedule.name) : words.create,
    verb: schedule ? t().common.save : t().common.create,
    fields: ({ rule = firstRule }) => [
      !schedule && nameField(t().common.name),
      segments("rule", words.rule, words.rules, firstRule),
      ruleFields(rule, schedule),
      contentFields(message),
      folded(
        headersField(message),
        row(
          timeField("start_at", words.startAt, schedule?.start_at),
          timeField("end_at", words.endAt, schedule?.end_at),
        ),
        row(
          field("count", words.count, { type: "number", min: 1, value: schedule?.count }),
          select("missed", words.missed, words.missedChoices, schedule?.missed),
        ),
      ),
    ],
    async submit(values, untouched) {
      // A field has no milliseconds, and a changed start would begin the schedule afresh.
      const time = (/** @type {"start_at" | "end_at"} */ name) =>
        untouched(name) ? schedule?.[name] : fromInput(values[name]);
      await put(schedulePath(topic, schedule?.name ?? values.name), schedule, {
        cron: values.cron,
        cron_dialect: textOf(values.cron_dialect),
        time_zone: textOf(values.time_zone),
        every: values.every,
        message: readContent(values, untouched, message),
        start_at: time("start_at"),
        end_at: time("end_at"),
        count: numberOf(values.count),
        missed: values.missed,
      });
      return { text: t().common.saved };
    },
  });
}

/** @param {Schedule} schedule */
export function deleteSchedule({ topic, name }) {
  ask({
    title: t().common.deleteTitle(name),
    text: t().schedule.deleteText,
    verb: t().schedule.delete,
    isDestructive: true,
    async submit() {
      await call("DELETE", schedulePath(topic, name));
      return { text: t().common.deleted(name) };
    },
  });
}

/** @param {string} topic @param {string} name */
function schedulePath(topic, name) {
  return `${topicPath(topic)}/schedules/${name}`;
}

/** @param {string} rule @param {Schedule} [schedule] */
function ruleFields(rule, schedule) {
  const words = t().schedule;
  if (rule === "every") {
    const hint = t().common.durationHint;
    return row(field("every", words.interval, { value: schedule?.every, required: true, hint }));
  }
  return row(
    field("cron", words.cron, {
      value: schedule?.cron,
      required: true,
      class: "mono",
      hint: words.cronHint,
    }),
    select("cron_dialect", words.dialect, words.dialects, schedule?.cron_dialect ?? ""),
    field("time_zone", t().menu.zone, { value: schedule?.time_zone ?? zoneName() }),
  );
}
