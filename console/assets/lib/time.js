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

export async function followServerClock() {
  serverLead = Date.parse((await get("v1/clock")).now) - Date.now();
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
 * The year is named only if it is not the current one.
 * @param {number} at @param {keyof typeof STYLES} style
 */
export function timeText(at, style) {
  const isThisYear = toInput(at).slice(0, 4) === toInput(now()).slice(0, 4);
  const hasYear = "month" in STYLES[style] && !isThisYear;
  const key = [style, hasYear, preferences.language, preferences.zone].join();
  formats[key] ??= new Intl.DateTimeFormat(preferences.language, {
    year: hasYear ? "numeric" : undefined,
    hourCycle: "h23",
    timeZone: zoneName(),
    ...STYLES[style],
  });
  return formats[key].format(at);
}

export function zoneName() {
  return preferences.zone === "UTC" ? "UTC" : LOCAL_ZONE;
}

/** What to add to UTC for the viewer's wall clock. @param {number} at */
export function zoneOffset(at) {
  return preferences.zone === "UTC" ? 0 : -new Date(at).getTimezoneOffset() * MINUTE;
}

/** The value of a `datetime-local` field. @param {number} at */
export function toInput(at) {
  return Number.isNaN(at) ? "" : new Date(at + zoneOffset(at)).toISOString().slice(0, -5);
}

/** The RFC 3339 time in a `datetime-local` field, if it is filled in. @param {string} value */
export function fromInput(value) {
  return value ? new Date(preferences.zone === "UTC" ? `${value}Z` : value).toJSON() : undefined;
}

const LOCAL_ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;
const DATE = /** @type {const} */ ({ month: "short", day: "numeric" });
const CLOCK = /** @type {const} */ ({ hour: "2-digit", minute: "2-digit" });
const STYLES = /** @type {const} */ ({
  day: DATE,
  minute: CLOCK,
  second: { ...CLOCK, second: "2-digit" },
  dayMinute: { ...DATE, ...CLOCK },
  daySecond: { ...DATE, ...CLOCK, second: "2-digit" },
  exact: { ...DATE, ...CLOCK, year: "numeric", second: "2-digit", fractionalSecondDigits: 3 },
});

/** @type {Record<string, Intl.DateTimeFormat>} */
const formats = {};
let serverLead = 0;
