/** Bodies as JSON text. `JSON.parse` alone would round an order number of 19 digits. */

import { randomUUID } from "node:crypto";
import { types } from "node:util";

/** Stands before the digits of a bigint while it travels as a string. It never leaves the process. */
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}(-?\\d+)"`, "g");

/** A body that is JSON already, and is sent byte for byte. */
export class RawJson {
  readonly text: string;

  constructor(text: string) {
    // Anything but one JSON value could reach into the other messages of its request.
    JSON.parse(text);
    this.text = text;
  }
}

/** Gives the field `body` or `body_base64`, with its name. */
export function bodyField(body: unknown = ""): string {
  if (ArrayBuffer.isView(body)) {
    const bytes = Buffer.from(body.buffer, body.byteOffset, body.byteLength);
    return `"body_base64":"${bytes.toString("base64")}"`;
  }
  if (types.isAnyArrayBuffer(body)) return bodyField(new Uint8Array(body));
  if (body instanceof RawJson) return `"body":${body.text}`;
  const json: string | undefined = JSON.stringify(body, (_, value) => {
    if (typeof value === "number" && !Number.isFinite(value)) {
      throw new TypeError(`body: JSON cannot hold the number ${value}`);
    }
    return typeof value === "bigint" ? MARK + value : value;
  });
  if (json === undefined) throw new TypeError(`body: JSON cannot hold a ${typeof body}`);
  return `"body":${json.replace(MARKED, "$1")}`;
}

/** Parses a body. An integer that a number cannot hold exactly becomes a bigint. */
export function parseBody(json: string): unknown {
  if (!/\d{16}/.test(json)) return JSON.parse(json);
  const marked = rewrite(json, /"|-?\d[\d.eE+-]*/g, (token, end) =>
    /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token))
      ? [`"${MARK}${token}"`, end]
      : undefined,
  );
  // A reviver would overflow the stack on deep nesting.
  const root = { body: JSON.parse(marked) };
  const open: Record<string, unknown>[] = [root];
  for (let parent = open.pop(); parent; parent = open.pop()) {
    for (const [name, value] of Object.entries(parent)) {
      if (typeof value === "string" && value.startsWith(MARK)) {
        parent[name] = BigInt(value.slice(MARK.length));
      } else if (typeof value === "object" && value !== null) {
        open.push(value as Record<string, unknown>);
      }
    }
  }
  return root.body;
}

/** Parses a reply, in which each body that is not text becomes the string `body_json`. */
export function parseReply(reply: string): unknown {
  // A header may be called `body` too, but its value is a string.
  const quoted = rewrite(reply, /"body"\s*:\s*(?![\s"])|"/g, (_, start) => {
    const end = endOfValue(reply, start);
    return [`"body_json":${JSON.stringify(reply.slice(start, end))}`, end];
  });
  return JSON.parse(quoted);
}

/**
 * Offers each match of `tokens` outside strings to `replace`, which may give new text and the
 * index up to which that stands. `tokens` must match the quote that opens a string.
 */
function rewrite(
  json: string,
  tokens: RegExp,
  replace: (token: string, end: number) => [string, number] | undefined,
): string {
  let rewritten = "";
  let copied = 0;
  for (let match = tokens.exec(json); match; match = tokens.exec(json)) {
    if (match[0] === '"') {
      tokens.lastIndex = endOfString(json, match.index);
      continue;
    }
    const replacement = replace(match[0], tokens.lastIndex);
    if (replacement) {
      rewritten += json.slice(copied, match.index) + replacement[0];
      copied = tokens.lastIndex = replacement[1];
    }
  }
  return rewritten + json.slice(copied);
}

function endOfString(json: string, start: number): number {
  let index = start + 1;
  while (index < json.length && json[index] !== '"') index += json[index] === "\\" ? 2 : 1;
  return index + 1;
}

/** Where the comma or bracket after a value stands. */
function endOfValue(json: string, start: number): number {
  let index = start;
  for (let depth = 0; index < json.length; index++) {
    const char = json[index];
    if (char === '"') index = endOfString(json, index) - 1;
    else if (char === "[" || char === "{") depth++;
    else if (char === "]" || char === "}") depth--;
    if (depth < 0 || (depth === 0 && char === ",")) break;
  }
  return index;
}
