// Numbers, and users' text made safe to read.

import { preferences } from "./preferences.js";

/** @param {number} value */
export function number(value) {
  return GROUPED.format(value);
}

/** As in `12K` or `1.2万`. @param {number} value */
export function compact(value) {
  return (preferences.language === "en" ? COMPACT_EN : COMPACT_ZH).format(value);
}

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  const power = bytes < 1024 ** 2 ? 1 : bytes < 1024 ** 3 ? 2 : 3;
  return `${number(bytes / 1024 ** power)} ${"KMG"[power - 1]}iB`;
}

/** Spells out the characters that are invisible or turn text around. @param {string} text */
export function visible(text) {
  const spell = (/** @type {string} */ found) => `\\u{${found.charCodeAt(0).toString(16)}}`;
  return text.replace(/(?![\t\n]|\r\n)[\p{Cc}\p{Bidi_Control}]/gu, spell);
}

/** A key, tag or tenant, in which a space at either end matters. @param {string} text */
export function spelled(text) {
  return visible(text).replace(/^\s+|\s+$/g, (spaces) => "␣".repeat(spaces.length));
}

/** The start of a text, on one line. @param {string} text */
export function excerpt(text, length = 160) {
  const start = visible(text.slice(0, length)).replace(/\s+/g, " ");
  return text.length > length ? `${start}…` : start;
}

const GROUPED = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const COMPACT = /** @type {const} */ ({ notation: "compact", maximumSignificantDigits: 3 });
const COMPACT_EN = new Intl.NumberFormat("en", COMPACT);
const COMPACT_ZH = new Intl.NumberFormat("zh-CN", COMPACT);
