/** Between the names and types of JavaScript and those of the HTTP API, which judges the values. */

import { types } from "node:util";
import { bodyField, parseBody } from "./json.js";

type Fields = Record<string, unknown>;

const DURATIONS = new Set(
  `advance backoff dedupWindow delay every expiresAfter lease maxWait overlap retention shift span
  spread step timeout wait`.split(/\s+/),
);
const TIMES = /_at$|_until$|^(at|died_by|upcoming|from|now)$/;
const NESTED = new Set(["message", "webhook", "where"]);

/** Writes a request. A `body`, also that of a `message`, is the caller's and is not converted. */
export function encode(request: object): string {
  const fields = Object.entries(request).flatMap(([name, value]) => {
    if (value === undefined) return [];
    if (name === "body") return bodyField(value);
    const isNested = NESTED.has(name) && value !== null;
    const json = isNested ? encode(value) : JSON.stringify(toWire(name, value));
    return `${JSON.stringify(snakeCase(name))}:${json}`;
  });
  return `{${fields.join(",")}}`;
}

export function encodeQuery(query: object): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  const pairs = given.map(([name, value]): [string, string] => [
    snakeCase(name),
    `${toWire(name, value)}`,
  ]);
  return pairs.length > 0 ? `?${new URLSearchParams(pairs)}` : "";
}

/** Converts what `parseReply` gives. */
export function fromWire(value: unknown, name = ""): unknown {
  if (Array.isArray(value)) return value.map((entry) => fromWire(entry, name));
  if (typeof value === "string") return TIMES.test(name) ? new Date(value) : value;
  if (typeof value !== "object" || value === null || name === "headers") return value;
  const converted: Fields = {};
  for (const [field, entry] of Object.entries(value)) {
    if (field === "body_base64") converted.body = Buffer.from(entry, "base64");
    else converted[camelCase(field)] = fromWire(entry, field);
    if (field === "body_json") converted.body = parseBody(entry);
  }
  return converted;
}

export function topicPath(topic: string): string {
  return `v1/topics/${segment("topic", topic)}`;
}

export function groupPath(topic: string, group: string): string {
  return `${topicPath(topic)}/groups/${segment("group", group)}`;
}

export function schedulePath(topic: string, name: string): string {
  return `${topicPath(topic)}/schedules/${segment("schedule", name)}`;
}

/** Checked here, because a URL with `..` or `/` in a name would name something else. */
export function segment(field: string, name: string): string {
  if (typeof name !== "string" || !/^(?!\.+$)[\w.-]{1,200}$/.test(name)) {
    const shown = JSON.stringify(String(name).slice(0, 80));
    throw new TypeError(`${field}: ${shown} is not 1 to 200 of A-Z a-z 0-9 . _ -`);
  }
  return name;
}

function toWire(name: string, value: unknown): unknown {
  if (Array.isArray(value)) return value.map((entry) => toWire(name, entry));
  // Rounding down would make a message early.
  if (typeof value === "number" && DURATIONS.has(name)) return `${Math.ceil(value)}ms`;
  // JSON would have null for these, which the server reads as "not set".
  if ((typeof value === "number" || types.isDate(value)) && !Number.isFinite(Number(value))) {
    throw new RangeError(`${name}: is ${value}`);
  }
  return types.isDate(value) ? value.toISOString() : value;
}

function snakeCase(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

function camelCase(name: string): string {
  return name.replace(/_([a-z])/g, (_, letter) => letter.toUpperCase());
}
