// Creating a group, and changing its settings.

import { groupPath } from "../lib/api.js";
import { links } from "../lib/links.js";
import { checkbox, field, folded, nameField, numberOf, row, textOf } from "../parts/fields.js";
import { t } from "../words/index.js";
import { placeChooser } from "./place.js";
import { editSettings } from "./settings.js";
import { readWebhook, secretDialog, webhookFields } from "./webhook.js";

/** @typedef {import("../parts/dialog.js").Values} Values */

/** @param {string} topic @param {Group} [group] Without one, a new group is made. */
export function editGroup(topic, group) {
  const words = t().settings;
  const start = placeChooser(words.start);
  editSettings(group, {
    newTitle: t().group.create,
    text: t().common.emptyIsDefault,
    path: (name) => groupPath(topic, name),
    labels: labels(),
    fields: (values) => [
      !group && [nameField(t().common.name), start.fields(values)],
      settingsFields(group),
      folded(words.limits, limitFields(group)),
      folded("Webhook", webhookFields(group?.webhook)),
    ],
    warnings: (values) => [
      start.warning(values),
      group?.webhook && values.url?.trim() === "" && t().webhook.cleared,
      group && dropsTags(values, group) && words.fewerTags,
    ],
    read: (values) => ({ start: start.read(values), ...readSettings(values, group) }),
    sequel: ({ name, webhook }) => ({
      thenOpen: group ? undefined : links.group(topic, name),
      thenAsk: webhook?.secret ? secretDialog(webhook.secret) : undefined,
    }),
  });
}

const WHOLE = { type: "number", min: 1 };
const FRACTION = { type: "number", min: 0, step: "any" };

/** @param {Group} [group] */
function settingsFields(group) {
  const words = t().settings;
  return [
    row(
      field("lease", words.lease, { value: group?.lease, placeholder: "30s" }),
      field("max_attempts", words.maxAttempts, {
        ...WHOLE,
        value: group?.max_attempts,
        placeholder: 8,
      }),
    ),
    field("backoff", words.backoff, { value: group?.backoff.join(", "), hint: words.backoffHint }),
    row(
      field("jitter", words.jitter, {
        ...FRACTION,
        max: 1,
        value: group?.jitter,
        hint: words.jitterHint,
      }),
      field("rate", words.rate, { ...FRACTION, value: group?.rate, hint: words.rateHint }),
    ),
    field("tags", words.tags, { value: group?.tags?.join("\n"), rows: 2, hint: words.tagsHint }),
    checkbox("ordered", words.orderedHint, group?.ordered ?? false),
  ];
}

/** @param {Group} [group] */
function limitFields(group) {
  const words = t().settings;
  return [
    row(
      field("tenant_concurrency", words.tenantConcurrency, {
        ...WHOLE,
        value: group?.tenant_concurrency,
        hint: words.tenantConcurrencyHint,
      }),
      field("tenant_rate", words.tenantRate, {
        ...FRACTION,
        value: group?.tenant_rate,
        hint: words.rateHint,
      }),
    ),
    field("timeout", words.timeout, { value: group?.timeout, hint: words.timeoutHint }),
  ];
}

/** @param {Values} values @param {Group} [group] */
function readSettings(values, group) {
  return {
    lease: textOf(values.lease),
    max_attempts: numberOf(values.max_attempts),
    backoff: listOf(values.backoff),
    jitter: numberOf(values.jitter),
    rate: numberOf(values.rate),
    tags: readTags(values.tags, group),
    ordered: Boolean(values.ordered),
    tenant_concurrency: numberOf(values.tenant_concurrency),
    tenant_rate: numberOf(values.tenant_rate),
    timeout: textOf(values.timeout),
    webhook: readWebhook(values, group?.webhook),
  };
}

/** A stored tag stays whole, with any comma or space that it has. @param {string} text @param {Group} [group] */
function readTags(text, group) {
  const lines = text.split("\n");
  const tags = lines.flatMap((line) =>
    group?.tags?.includes(line) ? [line] : (listOf(line) ?? []),
  );
  return tags.length > 0 ? tags : undefined;
}

/** @param {string} text */
function listOf(text) {
  const entries = text.split(/[,，、]/).map((entry) => entry.trim());
  return entries.some(Boolean) ? entries.filter(Boolean) : undefined;
}

/** @param {Values} values @param {Group} group */
function dropsTags({ tags: text = "" }, group) {
  const tags = text !== group.tags?.join("\n") && readTags(text, group);
  return tags && !group.tags?.every((tag) => tags.includes(tag));
}

function labels() {
  const [words, webhook] = [t().settings, t().webhook];
  return {
    lease: words.lease,
    max_attempts: words.maxAttempts,
    backoff: words.backoff,
    jitter: words.jitter,
    rate: words.rate,
    tags: words.tags,
    ordered: words.orderedHint,
    tenant_concurrency: words.tenantConcurrency,
    tenant_rate: words.tenantRate,
    timeout: words.timeout,
    "webhook.url": webhook.url,
    "webhook.timeout": webhook.timeout,
    "webhook.concurrency": webhook.concurrency,
    "webhook.headers": webhook.headers,
  };
}
