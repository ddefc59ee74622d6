// Every topic at a glance.

import { send } from "../actions/message.js";
import { editTopic } from "../actions/topic.js";
import { get, getAll } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { links } from "../lib/links.js";
import { may } from "../lib/roles.js";
import { MINUTE } from "../lib/time.js";
import { activityCards } from "../parts/activity.js";
import { attentionView } from "../parts/attention.js";
import { bridgesCard } from "../parts/bridges.js";
import { countColumns, topicTiles, total } from "../parts/counts.js";
import { loadDay, sparkline } from "../parts/forecast.js";
import { nodesCard } from "../parts/nodes.js";
import { button, card, count, empty, heading, pill, table } from "../parts/widgets.js";
import { t, word } from "../words/index.js";

const ROWS = 25;

/** @returns {import("../app/live.js").Page} */
export function overviewPage() {
  const activity = activityCards();
  const list = topicList();
  /** @type {Readiness} */
  let node;
  /** @type {Topic[]} */
  let topics = [];
  /** @type {Bridge[]} */
  let bridges = [];
  /** @type {NodeSet} */
  let set = { nodes: [] };

  async function load() {
    [node] = await Promise.all([get("readyz"), may("read") && loadCounts()]);
  }

  async function loadCounts() {
    [topics, { bridges }, set] = await Promise.all([
      getAll("v1/topics", "topics"),
      get("v1/bridges"),
      get("v1/nodes"),
      activity.load(),
    ]);
    list.loadForecasts(topics);
  }

  function view() {
    const words = t().overview;
    const head = heading(`laterq ${node.version}`, words.title, storePills(node), [
      may("admin") && button(t().topic.create, () => editTopic(), { icon: "plus" }),
      may("publish") && button(t().send.open, () => send(), { icon: "send", kind: "primary" }),
    ]);
    if (!may("read")) return [head, h("section.card", empty(words.blind, words.blindText))];
    const first = 'laterq send orders "close A-1001" --in 30m --key A-1001';
    return [
      head,
      attentionView(topics, bridges),
      topics.length === 0
        ? h("section.card", empty(words.none, words.noneText, first))
        : [topicTiles(topics), activity.view(), list.view(topics)],
      set.nodes.length > 0 && nodesCard(set),
      bridges.length > 0 && bridgesCard(bridges),
    ];
  }

  return { trail: () => [], load, view };
}

/** @param {Readiness} node */
function storePills({ store, durability }) {
  const words = t().store;
  const tone = { replicated: "done", synced: "done", memory: "dead" }[durability] ?? "retrying";
  return [
    h("span.pill.idle", word(words.names, store)),
    pill(tone, word(words.levels, durability)),
    h("span.muted", word(words.meanings, durability)),
  ];
}

function topicList() {
  let filter = "";
  let rows = ROWS;
  /** @type {Map<string, number[]>} */
  const days = new Map();
  let daysLoadedAt = 0;
  const matching = (/** @type {Topic[]} */ topics) =>
    topics.filter(({ name }) => name.toLowerCase().includes(filter));

  /** One by one, and behind the page, which does not wait for them. @param {Topic[]} topics */
  async function loadForecasts(topics) {
    const isOld = Date.now() - daysLoadedAt > MINUTE;
    if (isOld) daysLoadedAt = Date.now();
    for (const { name, scheduled } of matching(topics).slice(0, rows)) {
      if (!scheduled || (days.has(name) && !isOld)) continue;
      days.set(name, days.get(name) ?? []);
      days.set(name, await loadDay(name).catch(() => []));
      redraw();
    }
  }

  /** @param {Topic} topic */
  function dayCell({ name, scheduled }) {
    const day = days.get(name);
    return scheduled > 0 && day?.some(Boolean) && sparkline(day);
  }

  /** @param {Topic[]} topics */
  function view(topics) {
    const words = t().overview;
    const found = matching(topics);
    const oninput = (/** @type {{ target: HTMLInputElement }} */ { target }) => {
      filter = target.value.trim().toLowerCase();
      loadForecasts(topics);
    };
    const showMore = () => {
      rows += 4 * ROWS;
      loadForecasts(topics);
    };
    const box = { type: "search", placeholder: words.filter, "aria-label": words.filter, oninput };
    return card(
      { title: words.topics, tools: topics.length > 8 && h("input", box) },
      table(found.slice(0, rows), [
        { label: t().topic.title, kind: "lead", cell: topicCell },
        { label: words.comingDay, kind: "spark", cell: dayCell },
        { label: t().counts.scheduled, kind: "number", cell: (topic) => count(topic.scheduled) },
        ...countColumns((/** @type {Topic} */ topic) => total(topic.groups)),
      ]),
      found.length > rows && h("div.card-foot", button(t().common.showMore, showMore)),
    );
  }

  return { loadForecasts, view };
}

/** @param {Topic} topic */
function topicCell({ name, groups, moving }) {
  const mark = moving && pill("retrying", word(t().moving.marks, moving));
  return [
    h("div.subject", h("a", { href: links.topic(name) }, name), mark),
    h("span.excerpt", groups.map((group) => group.name).join(" · ") || t().overview.noGroup),
  ];
}
