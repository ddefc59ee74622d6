// Creating, changing and deleting a schedule.

import { call, topicPath } from "../lib/api.js";
import { Raw } from "../lib/json.js";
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
import { contentFields, moreContentFields, readContent } from "./content.js";
import { editSettings } from "./settings.js";

/** @param {string} topic @param {Schedule} [schedule] Without one, a new schedule is made. */
export function editSchedule(topic, schedule) {
  const words = t().schedule;
  const message = schedule?.message ?? {};
  const firstRule = schedule?.every ? "every" : "cron";
  editSettings(schedule, {
    newTitle: words.create,
    path: (name) => schedulePath(topic, name),
    labels: labels(),
    fields: ({ rule = firstRule }) => [
      !schedule && nameField(t().common.name),
      segments("rule", words.rule, words.rules, firstRule),
      ruleFields(rule, schedule),
      contentFields(message),
      folded(
        t().common.moreOptions,
        moreContentFields(message),
        row(
          timeField("start_at", words.startAt, schedule?.start_at),
          timeField("end_at", words.endAt, schedule?.end_at),
        ),
        row(
          field("count", words.count, { type: "number", min: 1, value: schedule?.count }),
          select("missed", words.missed, words.missedChoices, schedule?.missed),
        ),
        select("overlap", words.overlap, words.overlapChoices, schedule?.overlap),
      ),
    ],
    read: (values) => ({
      cron: values.cron,
      cron_dialect: textOf(values.cron_dialect),
      time_zone: textOf(values.time_zone),
      every: values.every,
      message: readContent(values, message),
      start_at: fromInput(values.start_at, schedule?.start_at),
      end_at: fromInput(values.end_at, schedule?.end_at),
      count: numberOf(values.count),
      missed: values.missed,
      overlap: values.overlap,
    }),
    asRequest: ({ message: { body, ...content }, ...settings }) => ({
      ...settings,
      message: { ...content, body: body && new Raw(body) },
    }),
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

function labels() {
  const [words, content] = [t().schedule, t().content];
  return {
    cron: words.cron,
    cron_dialect: words.dialect,
    time_zone: t().menu.zone,
    every: words.interval,
    start_at: words.startAt,
    end_at: words.endAt,
    count: words.count,
    missed: words.missed,
    overlap: words.overlap,
    "message.body": content.body,
    "message.body_base64": content.kinds.base64,
    "message.key": content.key,
    "message.tag": content.tag,
    "message.tenant": content.tenant,
    "message.priority": content.priority,
    "message.order_key": content.orderKey,
    "message.headers": content.headers,
  };
}
