// A topic's counts, forecast and groups.

import { editGroup } from "../actions/group-settings.js";
import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { links } from "../lib/links.js";
import { may } from "../lib/roles.js";
import { activityCards } from "../parts/activity.js";
import { bridgesCard } from "../parts/bridges.js";
import { countColumns, groupPill, topicTiles } from "../parts/counts.js";
import { forecastCard } from "../parts/forecast.js";
import { button, card, empty, table, tagView } from "../parts/widgets.js";
import { t } from "../words/index.js";
import { loadTopic, topicFrame } from "./topic-frame.js";

/** @param {string} name @returns {import("../app/live.js").Page} */
export function topicPage(name) {
  const forecast = forecastCard(name);
  const activity = activityCards(name);
  /** @type {Topic} */
  let topic;
  /** @type {Bridge[]} */
  let bridges;
  return {
    trail: () => [{ text: name }],
    async load(changes) {
      [topic, { bridges }] = await Promise.all([
        loadTopic(name),
        get("v1/bridges"),
        forecast.load(changes.length > 0),
        activity.load(),
      ]);
    },
    view() {
      const own = bridges.filter((bridge) => bridge.topic === name);
      return [
        topicFrame(topic, "topic"),
        topicTiles([topic]),
        forecast.view(),
        groupsCard(topic),
        own.length > 0 && bridgesCard(own),
        activity.view(),
      ];
    },
  };
}

/** @param {Topic} topic */
function groupsCard({ name, groups }) {
  const words = t().group;
  const create = button(words.create, () => editGroup(name), { icon: "plus" });
  return card(
    { title: words.plural, tools: may("admin", name) && create },
    groups.length === 0
      ? empty(words.none, words.noneText, `laterq recv ${name}`)
      : table(groups, [
          { label: words.title, kind: "lead", cell: groupCell },
          { label: t().message.state, cell: groupPill },
          ...countColumns((/** @type {Group} */ group) => group),
        ]),
  );
}

/** @param {Group} group */
function groupCell({ topic, name, tags, webhook }) {
  return h(
    "div.subject",
    h("a", { href: links.group(topic, name) }, name),
    tags?.slice(0, 3).map(tagView),
    webhook && h("span.muted", "Webhook"),
  );
}
