// Times and durations, on the server's clock and in the viewer's zone.

import { t } from "../words/index.js";
import { get } from "./api.js";
import { preferences } from "./preferences.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** The server's time, which a test clock may have moved far from the browser's. */
export function now() {
  return Date.now() + serverLead;
}

/** Gives the time that the server named. */
export async function followServerClock() {
  const time = Date.parse((await get("v1/clock")).now);
  serverLead = time - Date.now();
  return time;
}

/**
 * Only to say what a duration will do: it is the server that reads it for the change.
 * @param {string} text @returns {number} `NaN` if it is not understood.
 */
export function parseDuration(text) {
  const [, sign, rest] = /^\s*([+-]?)p?(.*)$/is.exec(text) ?? [];
  const parts = [...rest.toLowerCase().matchAll(/(\d+(?:\.\d+)?)\s*(ms|mil|m(?!o)|[wdhs])/g)];
  const sum = parts.reduce((sum, [, count, unit]) => sum + Number(count) * UNITS[unit], 0);
  return parts.length === 0 ? Number.NaN : sign === "-" ? -sum : sum;
}

/** The two largest units, as in `1h 30m`. @param {number} millis */
export function duration(millis) {
  if (millis < SECOND) return t().units.ms(Number(millis.toPrecision(millis < 100 ? 2 : 3)));
  if (millis < 10 * SECOND) return t().units.s(Math.floor(millis / 100) / 10);
  const { d, h, m, s } = t().units;
  const sizes = [DAY, HOUR, MINUTE, SECOND];
  const first = sizes.findIndex((size) => millis >= size);
  const counts = [millis / sizes[first], (millis % sizes[first]) / sizes[first + 1]];
  const words = counts.map(
    (count, at) => count >= 1 && [d, h, m, s][first + at](Math.floor(count)),
  );
  return words.filter(Boolean).join(" ");
}

/** As in `in 5m` or `2h ago`. @param {number} at */
export function relative(at) {
  const seconds = Math.round((at - now()) / SECOND);
  if (seconds === 0) return t().time.now;
  return (seconds > 0 ? t().time.ahead : t().time.ago)(duration(Math.abs(seconds) * SECOND));
}

/**
 * The year is named only if it is not the current one, and the zone only if the time occurs twice.
 * @param {number} at @param {keyof typeof STYLES} style
 */
export function timeText(at, style, timeZone = zoneName()) {
  const hasYear = "month" in STYLES[style] && yearOf(at) !== yearOf(now());
  const hasZone = "hour" in STYLES[style] && occursTwice(at);
  const key = [style, hasYear, hasZone, preferences.language, timeZone].join();
  formats[key] ??= new Intl.DateTimeFormat(preferences.language, {
    year: hasYear ? "numeric" : undefined,
    timeZoneName: hasZone ? "short" : undefined,
    hourCycle: "h23",
    timeZone,
    ...STYLES[style],
  });
  return formats[key].format(at);
}

export function zoneName() {
  return preferences.zone === "UTC" ? "UTC" : LOCAL_ZONE;
}

/** The server may know a zone that this browser does not. @param {string} name */
export function isZone(name) {
  try {
    return Boolean(timeText(0, "day", name));
  } catch {
    return false;
  }
}

/** What to add to UTC for the viewer's wall clock. @param {number} at */
export function zoneOffset(at) {
  return preferences.zone === "UTC" ? 0 : -new Date(at).getTimezoneOffset() * MINUTE;
}

/** The value of a `datetime-local` field. @param {number} at */
export function toInput(at) {
  return Number.isNaN(at) ? "" : new Date(at + zoneOffset(at)).toISOString().slice(0, -5);
}

/**
 * The RFC 3339 time in a `datetime-local` field, if it is filled in. A field has no milliseconds and
 * no offset, which tells apart the hour that occurs twice. So both come from the time that it `held`.
 * @param {string | undefined} value @param {string | null} [held]
 */
export function fromInput(value, held) {
  if (!value) return undefined;
  const before = Date.parse(held ?? "");
  const at = Date.parse(`${value}Z`) - zoneOffset(before);
  if (zoneOffset(at) !== zoneOffset(before)) return new Date(value).toJSON();
  return new Date(toInput(at) === toInput(before) ? before : at).toJSON();
}

/** @type {Record<string, number>} */
const UNITS = { w: 7 * DAY, d: DAY, h: HOUR, m: MINUTE, s: SECOND, ms: 1, mil: 1 };
const LOCAL_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;
const DATE = /** @type {const} */ ({ month: "short", day: "numeric" });
const CLOCK = /** @type {const} */ ({ hour: "2-digit", minute: "2-digit" });
const STYLES = /** @type {const} */ ({
  day: DATE,
  minute: CLOCK,
  second: { ...CLOCK, second: "2-digit" },
  dayMinute: { ...DATE, ...CLOCK },
  daySecond: { ...DATE, ...CLOCK, second: "2-digit" },
  weekday: { weekday: "short", ...DATE, ...CLOCK, second: "2-digit" },
  exact: { ...DATE, ...CLOCK, year: "numeric", second: "2-digit", fractionalSecondDigits: 3 },
});

/** @type {Record<string, Intl.DateTimeFormat>} */
const formats = {};
let serverLead = 0;

/** @param {number} at */
function yearOf(at) {
  return new Date(at + zoneOffset(at)).getUTCFullYear();
}

/** @param {number} at */
function occursTwice(at) {
  const setBack = zoneOffset(at - DAY) - zoneOffset(at + DAY);
  return setBack > 0 && zoneOffset(at - setBack) !== zoneOffset(at + setBack);
}
