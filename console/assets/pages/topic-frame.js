// What a topic's three pages share.

import { send } from "../actions/message.js";
import { deleteTopic, editTopic } from "../actions/topic.js";
import { get, topicPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { links } from "../lib/links.js";
import { loadRoles, may } from "../lib/roles.js";
import { button, heading, iconButton, warningView } from "../parts/widgets.js";
import { t, word } from "../words/index.js";

/** Also learns what the token may do there. @param {string} name @returns {Promise<Topic>} */
export async function loadTopic(name) {
  const [topic] = await Promise.all([get(topicPath(name)), loadRoles(name)]);
  return topic;
}

/** @param {Topic} topic @param {"topic" | "messages" | "schedules"} current */
export function topicFrame(topic, current) {
  const { name } = topic;
  const words = t().topic;
  const tabs = /** @type {const} */ (["topic", "messages", "schedules"]).map((tab) =>
    h("a", { href: links[tab](name), "aria-current": tab === current && "page" }, words.tabs[tab]),
  );
  const settings = h("span.muted", words.summary(topic.retention, topic.dedup_window));
  return [
    heading(words.title, name, settings, [
      may("admin", name) && iconButton("trash", words.delete, () => deleteTopic(topic)),
      may("admin", name) && button(t().common.settings, () => editTopic(topic), { icon: "edit" }),
      may("publish", name) &&
        button(t().send.open, () => send(name), { icon: "send", kind: "primary" }),
    ]),
    movingNotice(topic),
    h("nav.tabs", { "aria-label": words.title }, tabs),
  ];
}

/** @param {Topic} topic */
export function movingNotice({ moving }) {
  const { titles, texts } = t().moving;
  return moving && warningView(h("strong", word(titles, moving)), h("p", word(texts, moving)));
}

/** @param {string} topic @param {string[]} rest */
export function trailFrom(topic, ...rest) {
  return [{ text: topic, href: links.topic(topic) }, ...rest.map((text) => ({ text }))];
}
