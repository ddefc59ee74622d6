// The fields of a message's content, for sending one and for schedules.

import { Failure } from "../lib/api.js";
import { Raw } from "../lib/json.js";
import { bodyOf } from "../parts/body.js";
import { field, row, segments, textOf } from "../parts/fields.js";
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

/** @param {Content} content */
export function headersField({ headers = {} }) {
  const value = Object.entries(headers)
    .map(([name, text]) => `${name}: ${text}`)
    .join("\n");
  const { headers: label, headersHint: hint } = t().content;
  return field("headers", label, { value, hint, rows: 2, class: "mono" });
}

/**
 * @param {Record<string, string>} values @param {(name: string) => boolean} untouched
 * @param {Content} stored
 */
export function readContent(values, untouched, stored) {
  return {
    ...readBody(values.kind, untouched("body") ? bodyOf(stored).text : values.body),
    key: untouched("key") ? stored.key : textOf(values.key),
    tag: untouched("tag") ? stored.tag : textOf(values.tag),
    headers: untouched("headers") ? stored.headers : readHeaders(values.headers),
  };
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

/** @param {string} text */
function readHeaders(text) {
  const headers = new Map();
  for (const line of text.split("\n").filter((line) => line.trim())) {
    const [, name, value] = /^\s*([^:]+?)\s*:\s*(.*)$/s.exec(line) ?? [];
    if (!name || headers.has(name))
      throw new Failure("invalid_request", t().content.badHeader(line));
    headers.set(name, value);
  }
  return Object.fromEntries(headers);
}
