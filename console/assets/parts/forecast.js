// What falls due when.

import { refresh } from "../app/live.js";
import { get, topicPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, number } from "../lib/format.js";
import { links } from "../lib/links.js";
import { DAY, HOUR, MINUTE, relative, zoneOffset } from "../lib/time.js";
import { t } from "../words/index.js";
import { chartView, drawing, periodText } from "./chart.js";
import { segments } from "./fields.js";
import { card } from "./widgets.js";

/**
 * The server counts in `fine` steps from the current minute. Adding those up to bars lets a bar
 * start at a round time.
 */
const SPANS = {
  "1h": { length: HOUR, fine: MINUTE, bar: MINUTE },
  "6h": { length: 6 * HOUR, fine: MINUTE, bar: 5 * MINUTE },
  "24h": { length: DAY, fine: MINUTE, bar: 15 * MINUTE },
  "7d": { length: 7 * DAY, fine: 2 * HOUR, bar: 2 * HOUR },
  "30d": { length: 30 * DAY, fine: DAY / 2, bar: DAY / 2 },
};
const FRESH_MS = 10_000;

/** @typedef {keyof typeof SPANS} Span */

/** The viewer's choice outlasts the page. @type {Span | undefined} */
let chosenSpan;

/** @param {string} topic */
export function forecastCard(topic) {
  let span = chosenSpan;
  let bars = { from: 0, step: MINUTE, values: [0] };
  let loadedAt = 0;

  /** @param {boolean} hasChanged */
  async function load(hasChanged) {
    if (!hasChanged && Date.now() - loadedAt < FRESH_MS) return;
    const asked = span;
    const { length, fine, bar } = SPANS[asked ?? "24h"];
    // The span ends within the last bar, which is counted whole.
    const query = { span: `${length + bar}ms`, step: `${fine}ms` };
    const { buckets } = await get(`${topicPath(topic)}/forecast`, query);
    if (asked !== span) return;
    span ??= fittingSpan(buckets);
    [bars, loadedAt] = [addUp(buckets, SPANS[span]), Date.now()];
  }

  function view() {
    const words = t().forecast;
    const { from, step, values } = bars;
    const sum = values.reduce((sum, value) => sum + value, 0);
    const peak = values.indexOf(Math.max(...values));
    const startOf = (/** @type {number} */ index) => from + index * step;
    const linkOf = (/** @type {number} */ index) =>
      links.messages(topic, {
        state: "scheduled",
        from: new Date(startOf(index)).toJSON(),
        until: new Date(startOf(index + 1)).toJSON(),
      });
    const choose = (/** @type {string} */ choice) => {
      span = chosenSpan = /** @type {Span} */ (choice);
      refresh();
    };
    const busiest = h(
      "a",
      { href: linkOf(peak) },
      words.busiest(
        values[peak],
        periodText(startOf(peak), step),
        peak ? relative(startOf(peak)) : t().time.now,
      ),
    );
    return card(
      {
        title: words.title,
        note: sum ? [words.total(sum), " ", busiest] : words.nothing,
        tools: segments("span", words.span, words.spans, span, choose),
      },
      chartView({
        label: words.title,
        kind: "bars",
        from,
        step,
        series: [{ name: words.series, tone: "scheduled", values }],
        format: number,
        formatAxis: compact,
        leastTop: 4,
        linkOf,
      }),
    );
  }

  return { load, view };
}

/** The counts of the coming day, for a {@link sparkline}. @param {string} topic */
export async function loadDay(topic) {
  const { buckets } = await get(`${topicPath(topic)}/forecast`, { span: "24h", step: "1h" });
  return /** @type {Bucket[]} */ (buckets).map((bucket) => bucket.count);
}

/** @param {number[]} values */
export function sparkline(values) {
  const series = [{ name: "", tone: "scheduled", values }];
  return h("div.sparkline", drawing("bars", series, Math.max(1, ...values)));
}

/** @typedef {{ from: string, count: number }} Bucket */

/** The shortest span that shows all of a day's messages. @param {Bucket[]} minutes @returns {Span} */
function fittingSpan(minutes) {
  const last = minutes.findLastIndex((bucket) => bucket.count > 0) * MINUTE;
  if (last < 0 || last >= 6 * HOUR) return "24h";
  return last < HOUR ? "1h" : "6h";
}

/** @param {Bucket[]} buckets @param {(typeof SPANS)[Span]} span */
function addUp(buckets, { length, fine, bar: step }) {
  const start = Date.parse(buckets[0].from);
  const from = fine === step ? start : start - ((start + zoneOffset(start)) % step);
  /** @type {number[]} */
  const values = Array(Math.ceil((start + length - from) / step)).fill(0);
  buckets.forEach(({ count }, index) => {
    const bar = Math.floor((start + index * fine - from) / step);
    if (bar < values.length) values[bar] += count;
  });
  return { from, step, values };
}
