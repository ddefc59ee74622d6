// Charts over time. The drawing stretches with its card, and the labels are ordinary text.

import { h } from "../lib/dom.js";
import { go } from "../lib/links.js";
import { DAY, HOUR, MINUTE, SECOND, timeText, zoneOffset } from "../lib/time.js";

/** @typedef {{ name: string, tone: string, values: (number | null)[] }} Series */

/**
 * @typedef {object} Chart
 * @property {string} label
 * @property {"bars" | "lines"} kind The first line lies on top, and has its area filled.
 * @property {number} from The time of the first value.
 * @property {number} step
 * @property {Series[]} series
 * @property {(value: number) => string} format
 * @property {(value: number) => string} formatAxis
 * @property {number[]} [units] The axis has round numbers of one of these.
 * @property {number} leastTop Keeps an axis from magnifying next to nothing.
 * @property {string | false} [blank] Says why there is nothing to see.
 * @property {(index: number) => string} [linkOf] Where a value leads.
 */

/** The pointer or the arrow keys pick a time, whose values are then shown. @param {Chart} chart */
export function chartView(chart) {
  const length = chart.series[0].values.length;
  const peak = Math.max(
    chart.leastTop,
    ...chart.series.flatMap(({ values }) => values.map(Number)),
  );
  const unit = chart.units?.findLast((unit) => peak >= 2 * unit) ?? 1;
  const levels = niceLevels(peak / unit).map((level) => level * unit);
  const top = levels[levels.length - 1];
  const picked = pick?.label === chart.label ? Math.min(pick.index, length - 1) : undefined;
  const grid = levels.map((level) =>
    h("div.level", { style: { bottom: percent(level / top) } }, h("span", chart.formatAxis(level))),
  );
  return h(
    "div.chart",
    h(
      "div.plot",
      controls(chart, length, picked),
      h("div", grid),
      drawing(chart.kind, chart.series, top),
      chart.blank && h("p.blank", chart.blank),
      picked !== undefined && cursor(chart, picked, top),
    ),
    h("div.times", { "aria-hidden": "true" }, timeLabels(chart.from, chart.step * length)),
  );
}

/** @param {Chart["kind"]} kind @param {Series[]} series @param {number} top */
export function drawing(kind, series, top) {
  const paths = series.map(({ tone, values }, index) => {
    const heights = values.map((value) => (value === null ? null : (100 * value) / top));
    if (kind === "bars") return h("path.bars", { class: tone, d: barsPath(heights) });
    return [
      index === 0 && h("path.area", { class: tone, d: areaPath(heights) }),
      h("path.line", { class: tone, d: linePath(runs(heights)) }),
      h("path.line.dots", {
        class: tone,
        d: linePath(runs(heights).filter((run) => run.length === 1)),
      }),
    ];
  });
  const viewBox = `0 -100 ${series[0].values.length} 100`;
  return h(
    "svg.drawing",
    { viewBox, preserveAspectRatio: "none", "aria-hidden": "true" },
    paths.reverse(),
  );
}

/** @param {Series[]} series */
export function legend(series) {
  const entries = series.map(({ name, tone }) => h("li", { class: tone }, h("i.dot"), name));
  return h("ul.legend", entries);
}

/** @param {number} from @param {number} step */
export function periodText(from, step) {
  if (step < MINUTE) return timeText(from, "second");
  return `${timeText(from, "dayMinute")} – ${timeText(from + step, step < 6 * HOUR ? "minute" : "dayMinute")}`;
}

const TIME_STEPS = [
  ...[15, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 4, 12].map((count) => count * HOUR),
  ...[1, 2, 5].map((count) => count * DAY),
];
const MOST_TIME_LABELS = 7;
/** On a phone a bar is much thinner than a finger, which may miss it by this much. */
const FINGER_PX = 22;

/** @type {{ label: string, index: number } | undefined} */
let pick;

/** @param {Chart} chart @param {number} length @param {number | undefined} picked */
function controls(chart, length, picked) {
  const index = picked ?? (chart.kind === "bars" ? 0 : length - 1);
  const moveTo = (/** @type {number} */ to) => {
    pick = { label: chart.label, index: Math.max(0, Math.min(length - 1, to)) };
  };
  const drop = () => {
    pick = undefined;
  };
  const point = (/** @type {PointerEvent} */ event) => {
    const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    const at = ((event.clientX - box.left) / box.width) * length;
    const isFinger = event.pointerType === "touch" && chart.kind === "bars";
    const near = isFinger ? nearestBar(chart, at, (FINGER_PX / box.width) * length) : undefined;
    moveTo(near ?? Math.floor(at));
  };
  const follow = () => chart.linkOf && go(chart.linkOf(index));
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key === "Enter") follow();
    const to = { ArrowLeft: index - 1, ArrowRight: index + 1, Home: 0, End: length }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    moveTo(to);
  };
  const readings = chart.series.map((series) => `${series.name} ${reading(chart, series, index)}`);
  return {
    class: chart.linkOf && "leads",
    role: "slider",
    tabindex: 0,
    "aria-label": chart.label,
    "aria-valuemax": length - 1,
    "aria-valuenow": index,
    "aria-valuetext": [periodText(chart.from + index * chart.step, chart.step), ...readings].join(
      ", ",
    ),
    onpointermove: point,
    onpointerdown: point,
    // A finger has no hover: sliding it shows the values, and they stay.
    onpointerleave: (/** @type {PointerEvent} */ event) => event.pointerType === "mouse" && drop(),
    onclick: () => chart.series[0].values[index] && follow(),
    onfocus: () => moveTo(index),
    onblur: drop,
    onkeydown,
  };
}

/** @param {Chart} chart @param {number} at @param {number} reach Both are counted in bars. */
function nearestBar({ series: [{ values }] }, at, reach) {
  const distance = (/** @type {number} */ index) => Math.abs(index + 0.5 - at);
  const near = [...values.keys()].filter((index) => values[index] && distance(index) <= reach);
  return near.sort((one, other) => distance(one) - distance(other)).at(0);
}

/** @param {Chart} chart @param {number} index @param {number} top */
function cursor(chart, index, top) {
  const length = chart.series[0].values.length;
  const marks = chart.series.map(({ tone, values }) => {
    const value = chart.kind === "lines" ? values[index] : null;
    return value !== null && h("i.dot", { class: tone, style: { bottom: percent(value / top) } });
  });
  const rows = chart.series.map((series) =>
    h("p", { class: series.tone }, h("i.dot"), series.name, h("b", reading(chart, series, index))),
  );
  return h(
    "div.cursor",
    { class: chart.kind, style: { left: percent(index / length), width: percent(1 / length) } },
    marks,
    h(
      "div.tip",
      { class: index < length / 2 ? "after" : "before" },
      h("p.muted", periodText(chart.from + index * chart.step, chart.step)),
      rows,
    ),
  );
}

/** @param {Chart} chart @param {Series} series @param {number} index */
function reading(chart, { values }, index) {
  const value = values[index];
  return value === null ? "—" : chart.format(value);
}

/** Round values from 0 to at least `peak`. @param {number} peak */
function niceLevels(peak) {
  const magnitude = 10 ** Math.floor(Math.log10(peak / 4));
  const step = magnitude * ([1, 2, 5].find((factor) => 4 * factor * magnitude >= peak) ?? 10);
  return Array.from({ length: Math.ceil(peak / step) + 1 }, (_, index) => index * step);
}

/** Round times on the viewer's wall clock. @param {number} from @param {number} span */
function timeLabels(from, span) {
  const step = TIME_STEPS.find((step) => span / step <= MOST_TIME_LABELS) ?? 30 * DAY;
  const labels = [];
  const first = Math.ceil((from + zoneOffset(from)) / step) * step;
  for (let wall = first; wall < first + span; wall += step) {
    const at = wall - zoneOffset(wall - zoneOffset(wall));
    const share = (at - from) / span;
    const style = wall % DAY === 0 ? "day" : step < MINUTE ? "second" : "minute";
    if (share < 0.02 || share > 0.97) continue;
    labels.push(h("span", { style: { left: percent(share) } }, timeText(at, style)));
  }
  return labels;
}

/** The least bar is still seen. @param {(number | null)[]} heights */
function barsPath(heights) {
  const bar = (/** @type {number} */ x, /** @type {number} */ height) =>
    `M${x + 0.12} 0v-${Math.max(height, 1.2).toFixed(2)}h.76V0z`;
  return heights.map((height, x) => (height ? bar(x, height) : "")).join("");
}

/** A run of one point gives a dot. @param {ReturnType<typeof runs>} points */
function linePath(points) {
  return points.map((run) => `M${run.join("L")}h0`).join("");
}

/** @param {(number | null)[]} heights */
function areaPath(heights) {
  return runs(heights)
    .map((run) => `M${run[0][0]},0L${run.join("L")}V0z`)
    .join("");
}

/** The points between the gaps. @param {(number | null)[]} heights */
function runs(heights) {
  /** @type {[number, string][][]} */
  const all = [[]];
  heights.forEach((height, x) => {
    if (height === null) all.push([]);
    else all[all.length - 1].push([x + 0.5, (-height).toFixed(2)]);
  });
  return all.filter((run) => run.length > 0);
}

/** @param {number} share */
function percent(share) {
  return `${(100 * share).toFixed(3)}%`;
}
