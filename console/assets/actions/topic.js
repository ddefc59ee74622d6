// Creating, changing and deleting a topic.

import { call, Failure, find, topicPath } from "../lib/api.js";
import { links } from "../lib/links.js";
import { ask } from "../parts/dialog.js";
import { field, nameField, repeatNameField, textOf } from "../parts/fields.js";
import { t } from "../words/index.js";

/** @param {Topic} [topic] Without one, a new topic is made. */
export function editTopic(topic) {
  const words = t().topic;
  ask({
    title: topic ? t().common.settingsOf(topic.name) : words.create,
    verb: topic ? t().common.save : t().common.create,
    fields: () => [
      !topic && nameField(t().common.name),
      field("retention", words.retention, { value: topic?.retention, hint: words.retentionHint }),
      field("dedup_window", words.dedup, { value: topic?.dedup_window, hint: words.dedupHint }),
    ],
    async submit({ name = topic?.name ?? "", retention, dedup_window }) {
      const settings = { retention: textOf(retention), dedup_window: textOf(dedup_window) };
      await put(topicPath(name), topic, settings);
      return { text: t().common.saved, thenOpen: topic ? undefined : links.topic(name) };
    },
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

/**
 * Saves settings. Those that the form does not show keep their `stored` values, and something new
 * does not take the place of what has its name.
 * @param {string} path @param {object | undefined} stored @param {object} settings
 */
export async function put(path, stored, settings) {
  if (!stored && (await find(path))) throw new Failure("invalid_request", t().common.nameTaken);
  return call("PUT", path, { ...stored, ...settings });
}
