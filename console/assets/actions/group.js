// Creating, steering and deleting a group.

import { call, groupPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { links } from "../lib/links.js";
import { fromInput, HOUR, now } from "../lib/time.js";
import { act, ask } from "../parts/dialog.js";
import {
  checkbox,
  field,
  folded,
  nameField,
  numberOf,
  repeatNameField,
  row,
  segments,
  textOf,
  timeField,
} from "../parts/fields.js";
import { copyButton } from "../parts/widgets.js";
import { t, word } from "../words/index.js";
import { put } from "./topic.js";

/** @param {string} topic @param {Group} [group] Without one, a new group is made. */
export function editGroup(topic, group) {
  const placeFields = placeChooser();
  ask({
    title: group ? t().common.settingsOf(group.name) : t().group.create,
    text: t().common.emptyIsDefault,
    verb: group ? t().common.save : t().common.create,
    fields: (values) => [
      !group && [nameField(t().common.name), placeFields(t().settings.start, values)],
      settingsFields(group),
    ],
    async submit(values, untouched) {
      const name = group?.name ?? values.name;
      const tags = values.tags.split("\n").filter(Boolean);
      /** @type {Group} */
      const saved = await put(groupPath(topic, name), group, {
        ...readSettings(values),
        start: group?.start ?? readPlace(values),
        tags: untouched("tags") ? group?.tags : tags.length ? tags : null,
      });
      const secret = saved.webhook?.secret;
      if (secret) return { text: t().common.saved, thenAsk: secretDialog(secret) };
      return { text: t().common.saved, thenOpen: group ? undefined : links.group(topic, name) };
    },
  });
}

/** @param {Group} group */
export function pause(group) {
  const { title, text, verb, done } = t().pause;
  ask({ title: title(group.name), text, verb, submit: () => steer(group, "pause", {}, done) });
}

/** @param {Group} group */
export function resume(group) {
  return act(() => steer(group, "resume", {}, t().pause.resumed));
}

/** @param {Group} group */
export function seek(group) {
  const words = t().seek;
  const placeFields = placeChooser();
  ask({
    title: words.title(group.name),
    text: words.text,
    verb: words.verb,
    isDestructive: true,
    fields: (values) => [
      placeFields(words.to, values),
      h("p.notice.retrying", word(words.effects, values.place ?? "earliest")),
    ],
    submit: (values) => steer(group, "seek", { to: readPlace(values) }, words.done),
  });
}

/** @param {Group} group */
export function deleteGroup({ topic, name }) {
  ask({
    title: t().common.deleteTitle(name),
    text: t().group.deleteText,
    verb: t().group.delete,
    isDestructive: true,
    fields: () => repeatNameField(name),
    async submit() {
      await call("DELETE", groupPath(topic, name));
      return { text: t().common.deleted(name), thenOpen: links.topic(topic) };
    },
  });
}

/** @param {Group} group @param {string} route @param {object} request @param {string} text */
async function steer({ topic, name }, route, request, text) {
  await call("POST", `${groupPath(topic, name)}/${route}`, request);
  return { text };
}

/** @returns {(label: string, values: Record<string, string>) => import("../lib/dom.js").Child} */
function placeChooser() {
  const anHourAgo = new Date(now() - HOUR).toJSON();
  return (label, { place }) => [
    segments("place", label, t().seek.places),
    place === "time" && timeField("time", t().seek.time, anHourAgo, { required: true }),
  ];
}

/** @param {Record<string, string>} values */
function readPlace({ place, time }) {
  return place === "time" ? fromInput(time) : place;
}

/** @param {Group} [group] */
function settingsFields(group) {
  const words = t().settings;
  const whole = { type: "number", min: 1 };
  const fraction = { type: "number", min: 0, step: "any" };
  const webhook = group?.webhook;
  return [
    row(
      field("lease", words.lease, { value: group?.lease, placeholder: "30s" }),
      field("max_attempts", words.maxAttempts, {
        ...whole,
        value: group?.max_attempts,
        placeholder: 8,
      }),
    ),
    field("backoff", words.backoff, { value: group?.backoff.join(", "), hint: words.backoffHint }),
    row(
      field("jitter", words.jitter, {
        ...fraction,
        max: 1,
        value: group?.jitter,
        hint: words.jitterHint,
      }),
      field("rate", words.rate, { ...fraction, value: group?.rate, hint: words.rateHint }),
    ),
    field("tags", words.tags, { value: group?.tags?.join("\n"), rows: 2, hint: words.tagsHint }),
    checkbox("ordered", words.orderedHint, group?.ordered ?? false),
    folded(
      field("url", words.webhookUrl, { value: webhook?.url, hint: words.webhookHint }),
      row(
        field("timeout", words.webhookTimeout, { value: webhook?.timeout, placeholder: "15s" }),
        field("concurrency", words.webhookConcurrency, {
          ...whole,
          value: webhook?.concurrency,
          placeholder: 16,
        }),
      ),
    ),
  ];
}

/** @param {Record<string, string>} values */
function readSettings({ url, timeout, concurrency, ...values }) {
  return {
    lease: textOf(values.lease),
    max_attempts: numberOf(values.max_attempts),
    backoff: textOf(values.backoff.trim())?.split(/[,，]/),
    jitter: numberOf(values.jitter),
    rate: numberOf(values.rate),
    ordered: Boolean(values.ordered),
    webhook: url ? { url, timeout: textOf(timeout), concurrency: numberOf(concurrency) } : null,
  };
}

/** @param {string} secret @returns {import("../parts/dialog.js").Dialog} */
function secretDialog(secret) {
  const words = t().settings;
  return {
    title: words.secretTitle,
    text: words.secretText,
    verb: words.secretKept,
    fields: () =>
      h(
        "div.command",
        h("code", secret),
        copyButton(() => secret),
      ),
    submit: async () => ({ text: t().common.saved }),
  };
}
