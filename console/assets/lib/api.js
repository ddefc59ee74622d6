// Calls of the HTTP API. Paths are relative, so the console also works under a proxy's prefix.

import { parseReply, stringify } from "./json.js";

/** @typedef {Record<string, string | number | null | undefined>} Query */
/** @typedef {Record<string, string | undefined>} Filter */
/** @typedef {"GET" | "POST" | "PUT" | "DELETE"} Method */

/** A call that failed. Its `code` is the API's, or `away` if laterq did not answer. */
export class Failure extends Error {
  /** @param {string} code @param {string} detail */
  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}

/** The token is no cookie, so a browser never adds it to another site's request. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY),
  /** @param {string} secret @param {boolean} outlivesTab */
  set(secret, outlivesTab) {
    token.forget();
    (outlivesTab ? localStorage : sessionStorage).setItem(TOKEN_KEY, secret);
  },
  forget() {
    sessionStorage.removeItem(TOKEN_KEY);
    localStorage.removeItem(TOKEN_KEY);
  },
};

/** @param {string} topic */
export function topicPath(topic) {
  return `v1/topics/${encodeURIComponent(topic)}`;
}

/** @param {string} topic @param {string} group */
export function groupPath(topic, group) {
  return `${topicPath(topic)}/groups/${encodeURIComponent(group)}`;
}

/** @param {string} topic @param {string} id */
export function messagePath(topic, id) {
  return `${topicPath(topic)}/messages/${encodeURIComponent(id)}`;
}

/** Leaves out the fields that are empty. @param {Filter} values @returns {Filter} */
export function filled(values) {
  return Object.fromEntries(Object.entries(values).filter(([, value]) => value));
}

/** @param {Query} query */
export function queryText(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null);
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

/** @param {string} path @param {Query} [query] */
export function get(path, query = {}) {
  return call("GET", path + queryText(query));
}

/** Like {@link get}, for a count that may read millions. @param {string} path @param {Query} query */
export async function getCount(path, query) {
  return (await exchange("GET", path + queryText(query), undefined, { isLong: true })).reply;
}

/** Like {@link get}, but gives `undefined` for what does not exist. @param {string} path */
export async function find(path) {
  try {
    return await get(path);
  } catch (error) {
    if (codeOf(error) !== "not_found") throw error;
  }
}

/** Every page of a list. @param {string} path @param {string} field @returns {Promise<any[]>} */
export async function getAll(path, field) {
  const items = [];
  let cursor = null;
  do {
    const page = await get(path, { limit: 1000, cursor });
    items.push(...page[field]);
    cursor = page.next;
  } while (cursor);
  return items;
}

/** @param {Method} method @param {string} path @param {object} [body] */
export async function call(method, path, body) {
  return (await exchange(method, path, body)).reply;
}

/**
 * A call with a condition, or for the `etag` that one needs.
 * @param {Method} method @param {string} path @param {object} [body]
 * @param {{ headers?: Record<string, string>, isLong?: boolean }} [options]
 * @returns {Promise<{ reply: any, etag: string | null }>}
 */
export async function exchange(method, path, body, { headers, isLong = method !== "GET" } = {}) {
  const secret = token.get();
  let response;
  let text;
  try {
    response = await fetch(path, {
      method,
      headers: secret ? { ...headers, authorization: `Bearer ${secret}` } : headers,
      body: body && stringify(body),
      cache: "no-store",
      signal: AbortSignal.timeout(isLong ? LONG_PATIENCE_MS : PATIENCE_MS),
    });
    text = await response.text();
  } catch {
    throw new Failure("away", "");
  }
  if (response.ok) return { reply: text && parseReply(text), etag: response.headers.get("etag") };
  // Any other kind of error comes from a proxy in front of laterq.
  if (response.headers.get("content-type") !== "application/problem+json") {
    throw new Failure("away", `HTTP ${response.status}`);
  }
  const { code, detail } = JSON.parse(text);
  throw new Failure(code, detail);
}

/** @param {unknown} error */
export function codeOf(error) {
  return error instanceof Failure ? error.code : undefined;
}

const TOKEN_KEY = "laterq.token";
const PATIENCE_MS = 15_000;
const LONG_PATIENCE_MS = 600_000;
