// What an engineer on call should look at first.

import { h } from "../lib/dom.js";
import { links } from "../lib/links.js";
import { duration } from "../lib/time.js";
import { t } from "../words/index.js";
import { isDown } from "./bridges.js";
import { NOTABLE_LAG_MS } from "./counts.js";
import { icon } from "./icons.js";

const MOST_SHOWN = 6;

/** The gravest come first. @param {Topic[]} topics @param {Bridge[]} bridges */
export function attentionView(topics, bridges) {
  const words = t().attention;
  const groups = topics.flatMap((topic) => topic.groups);
  /** @type {(tone: string, text: (group: Group) => string) => (group: Group) => Matter} */
  const about = (tone, text) => (group) => ({
    tone,
    text: text(group),
    place: `${group.topic} / ${group.name}`,
    href: links.group(group.topic, group.name),
  });
  /** @type {Matter[]} */
  const matters = [
    ...bridges.filter(isDown).map(({ name, topic }) => {
      return { tone: "dead", text: words.bridgeDown, place: name, href: links.topic(topic) };
    }),
    ...groups
      .filter((group) => group.dead > 0)
      .map(about("dead", (group) => t().dead.some(group.dead))),
    ...groups
      .filter((group) => !group.paused && group.lag_ms >= NOTABLE_LAG_MS)
      .map(about("retrying", (group) => words.behind(duration(group.lag_ms)))),
    ...groups
      .filter((group) => group.paused)
      .map(about("idle", (group) => words.paused(group.ready))),
  ];
  if (matters.length === 0) return null;
  return h(
    "section.attention",
    { "aria-label": words.title },
    matters.slice(0, MOST_SHOWN).map(matterView),
    matters.length > MOST_SHOWN && h("span.muted", words.more(matters.length - MOST_SHOWN)),
  );
}

/** @typedef {{ tone: string, text: string, place: string, href: string }} Matter */

/** @param {Matter} matter */
function matterView({ tone, text, place, href }) {
  const sign = icon(tone === "idle" ? "pause" : "alert");
  return h("a", { class: tone, href }, sign, h("strong", text), h("span", place), icon("next"));
}
