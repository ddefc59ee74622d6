// Live charts of throughput and lateness.

import { get, topicPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { compact, number } from "../lib/format.js";
import { DAY, duration, HOUR, MINUTE, SECOND } from "../lib/time.js";
import { t } from "../words/index.js";
import { chartView, legend } from "./chart.js";
import { card } from "./widgets.js";

const MOST_POINTS = 60;
const NODE_PATIENCE_MS = 15_000;

/** @param {string} [topic] Without one, all topics count. */
export function activityCards(topic) {
  /** @type {Activity} */
  let shown = { node: "", samples: [] };
  let shownAt = 0;

  async function load() {
    /** @type {Activity} */
    const latest = await get(topic ? `${topicPath(topic)}/activity` : "v1/activity");
    // Behind a load balancer any node may answer. The charts stay with one while it does.
    if (latest.node === shown.node || Date.now() - shownAt > NODE_PATIENCE_MS) {
      [shown, shownAt] = [latest, Date.now()];
    }
  }

  function view() {
    const words = t().activity;
    const points = toPoints(shown.samples);
    /** @param {"published" | "cancelled" | "delivered" | "nacked"} name @param {string} tone */
    const rate = (name, tone) => ({
      name: words[name],
      tone,
      values: points.map((point) => point.reduce((sum, it) => sum + it[name], 0) / point.length),
    });
    /** @param {string} name @param {string} tone @param {(sample: Sample) => number | null} read */
    const worst = (name, tone, read) => {
      const known = points.map((point) => point.map(read).filter((value) => value !== null));
      return { name, tone, values: known.map((all) => (all.length ? Math.max(...all) : null)) };
    };
    const throughput = [
      rate("published", "scheduled"),
      rate("delivered", "done"),
      rate("cancelled", "idle"),
      rate("nacked", "retrying"),
    ];
    const lateness = [
      worst(words.median, "leased", (sample) => sample.lateness_p50_ms),
      worst(words.tail, "scheduled", (sample) => sample.lateness_p99_ms),
    ];
    const perSecond = (/** @type {number} */ value) => t().units.perSecond(number(value));
    return h(
      "div.columns",
      linesCard(points, words.throughputNote, {
        label: words.throughput,
        series: throughput,
        format: perSecond,
        formatAxis: compact,
      }),
      linesCard(points, words.latenessNote, {
        label: words.lateness,
        series: lateness,
        format: duration,
        formatAxis: duration,
        units: [SECOND, MINUTE, HOUR, DAY],
      }),
    );
  }

  return { load, view };
}

/**
 * @param {Sample[][]} points @param {string} note
 * @param {Pick<import("./chart.js").Chart, "label" | "series" | "format" | "formatAxis" | "units">} chart
 */
function linesCard(points, note, chart) {
  const [from, step] = [Date.parse(points[0][0].from), points[0].length * SECOND];
  const blank = !chart.series.some(({ values }) => values.some(Boolean)) && t().activity.quiet;
  return card(
    { title: chart.label, note },
    chartView({ ...chart, kind: "lines", from, step, leastTop: 4, blank }),
    legend(chart.series),
  );
}

/** Groups seconds into points that start at round times, and so keep their values. @param {Sample[]} samples */
function toPoints(samples) {
  const firstBusy = samples.findIndex((it) => it.published + it.cancelled + it.delivered > 0);
  // The charts reach back to the earliest traffic, and at least a minute.
  const seconds = Math.max(60, samples.length - Math.max(firstBusy, 0));
  const size = Math.ceil(seconds / MOST_POINTS);
  const start = samples.findIndex(({ from }) => Date.parse(from) % (size * SECOND) === 0);
  const points = [];
  for (let at = start; at + size <= samples.length; at += size)
    points.push(samples.slice(at, at + size));
  return points.slice(-Math.ceil(seconds / size));
}
