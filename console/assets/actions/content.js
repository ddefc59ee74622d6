// The fields of a message's content, for sending one and for schedules.

import { Failure } from "../lib/api.js";
import { Raw } from "../lib/json.js";
import { bodyOf } from "../parts/body.js";
import { field, labelOf, numberOf, row, segments } from "../parts/fields.js";
import { t } from "../words/index.js";

/** @param {Content} content */
export function contentFields(content) {
  const words = t().content;
  const { kind, text } = bodyOf(content);
  return [
    row(
      field("key", words.key, { value: content.key, hint: words.keyHint }),
      field("tag", words.tag, { value: content.tag, hint: words.tagHint }),
    ),
    field("body", words.body, { value: text, rows: 4, class: "mono" }),
    segments("kind", words.kind, words.kinds, kind),
  ];
}

/** Those that are seldom needed. @param {Content} content */
export function moreContentFields({ tenant, priority, order_key, headers }) {
  const words = t().content;
  const digit = { type: "number", min: 0, max: 9, placeholder: 0 };
  return [
    row(
      field("tenant", words.tenant, { value: tenant, hint: words.tenantHint }),
      field("priority", words.priority, { ...digit, value: priority, hint: words.priorityHint }),
    ),
    field("order_key", words.orderKey, { value: order_key, hint: words.orderKeyHint }),
    headersField(words.headers, words.headersHint, headers),
  ];
}

/** @param {Record<string, string>} values @param {Content} stored */
export function readContent(values, stored = {}) {
  return {
    ...readBody(values.kind, values.body),
    key: labelOf(values.key),
    tag: labelOf(values.tag),
    tenant: labelOf(values.tenant),
    priority: numberOf(values.priority),
    order_key: labelOf(values.order_key),
    headers: readHeaders(values.headers, stored.headers),
  };
}

/** @param {string} label @param {string} hint @param {Record<string, string>} [headers] */
export function headersField(label, hint, headers) {
  return field("headers", label, { value: headerLines(headers), hint, rows: 2, class: "mono" });
}

/** @param {string} text @param {Record<string, string>} [stored] */
export function readHeaders(text, stored) {
  // Not all stored headers can be read back from lines.
  if (text === headerLines(stored)) return stored;
  const headers = new Map();
  for (const line of text.split("\n").filter((line) => line.trim())) {
    const [, name, value] = /^\s*([^:]+?)\s*:\s*(.*)$/s.exec(line) ?? [];
    if (!name || headers.has(name))
      throw new Failure("invalid_request", t().content.badHeader(line));
    headers.set(name, value);
  }
  return Object.fromEntries(headers);
}

/** As a text area gives them back. @param {Record<string, string>} headers */
function headerLines(headers = {}) {
  const lines = Object.entries(headers).map(([name, text]) => `${name}: ${text}`);
  return lines.join("\n").replace(/\r\n?/g, "\n");
}

/** @param {string} kind @param {string} text */
function readBody(kind, text) {
  if (kind === "text") return { body: text };
  if (kind === "base64") return { body_base64: text.replace(/\s/g, "") };
  try {
    JSON.parse(text);
  } catch (error) {
    throw new Failure("invalid_request", t().content.notJson(/** @type {Error} */ (error).message));
  }
  return { body: new Raw(text) };
}
