// The addresses of the console's pages.

import { queryText } from "./api.js";

/** @typedef {import("./api.js").Query} Query */

export const links = {
  overview: () => "#/",
  /** @param {string} text */
  find: (text) => `#/find${queryText({ q: text })}`,
  /** @param {string} topic */
  topic: (topic) => `#/topics/${topic}`,
  /** @param {string} topic @param {Query} [filter] */
  messages: (topic, filter = {}) => `#/topics/${topic}/messages${queryText(filter)}`,
  /** @param {string} topic @param {string} id */
  message: (topic, id) => `#/topics/${topic}/messages/${id}`,
  /** @param {string} topic @param {string} group @param {Query} [filter] */
  group: (topic, group, filter = {}) => `#/topics/${topic}/groups/${group}${queryText(filter)}`,
  /** @param {string} topic */
  schedules: (topic) => `#/topics/${topic}/schedules`,
};

/** Names and ids. One of only dots would make a URL name another route. @param {string} text */
export function isSegment(text) {
  return /^(?!\.+$)[\w.~-]+$/.test(text);
}

/** Opens a page, or opens it anew. @param {string} link */
export function go(link) {
  if (location.hash === link) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = link;
}
