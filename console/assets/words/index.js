import { preferences } from "../lib/preferences.js";
import { en } from "./en.js";
import { zh } from "./zh.js";

/** The console's words, in the viewer's language. */
export function t() {
  return preferences.language === "en" ? en : zh;
}

/**
 * Translates one of the server's words. One that a later server added is shown as it is.
 * @param {Record<string, string>} names @param {string} value
 */
export function word(names, value) {
  return Object.hasOwn(names, value) ? names[value] : value;
}
