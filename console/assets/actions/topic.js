// Creating, changing and deleting a topic.

import { call, topicPath } from "../lib/api.js";
import { links } from "../lib/links.js";
import { parseDuration } from "../lib/time.js";
import { ask } from "../parts/dialog.js";
import { field, nameField, repeatNameField, textOf } from "../parts/fields.js";
import { t } from "../words/index.js";
import { editSettings } from "./settings.js";

/** @param {Topic} [topic] Without one, a new topic is made. */
export function editTopic(topic) {
  const words = t().topic;
  editSettings(topic, {
    newTitle: words.create,
    path: topicPath,
    labels: { retention: words.retention, dedup_window: words.dedup },
    fields: () => [
      !topic && nameField(t().common.name),
      field("retention", words.retention, { value: topic?.retention, hint: words.retentionHint }),
      field("dedup_window", words.dedup, { value: topic?.dedup_window, hint: words.dedupHint }),
    ],
    warnings: (values, stored) =>
      /** @type {const} */ (["retention", "dedup_window"]).map((name) => {
        if (!stored || values[name] === undefined || values[name] === topic?.[name]) return false;
        // An empty field stands for the store's default, which may be shorter too.
        const isAsLong = parseDuration(values[name]) >= parseDuration(stored[name]);
        return !isAsLong && words.shortened[name](stored[name]);
      }),
    read: ({ retention, dedup_window }) => ({
      retention: textOf(retention),
      dedup_window: textOf(dedup_window),
    }),
    sequel: ({ name }) => (topic ? {} : { thenOpen: links.topic(name) }),
  });
}

/** @param {Topic} topic */
export function deleteTopic({ name, scheduled }) {
  ask({
    title: t().common.deleteTitle(name),
    text: t().topic.deleteText(scheduled),
    verb: t().topic.delete,
    isDestructive: true,
    fields: () => repeatNameField(name),
    async submit() {
      await call("DELETE", topicPath(name));
      return { text: t().common.deleted(name), thenOpen: links.overview() };
    },
  });
}
