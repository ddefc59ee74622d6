// One message: what has happened to it, and what it holds.

import { cancel, deliverNow, remove, reschedule } from "../actions/message.js";
import { find, get, groupPath, messagePath, queryText, topicPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { links } from "../lib/links.js";
import { may } from "../lib/roles.js";
import { bodyCard } from "../parts/body.js";
import { mayChange, messageName, messageTable, statePill } from "../parts/message-list.js";
import { progressCard, verdict } from "../parts/progress.js";
import { timelineCard } from "../parts/timeline.js";
import { button, card, copyButton, facts, heading, labelView, tagView } from "../parts/widgets.js";
import { t } from "../words/index.js";
import { loadTopic, movingNotice } from "./topic-frame.js";

const MOST_RELATED = 10;

/** @param {string} name @param {string} id @returns {import("../app/live.js").Page} */
export function messagePage(name, id) {
  /** @type {Topic} */
  let topic;
  /** @type {Message | undefined} */
  let message;
  /** @type {Message[]} */
  let related = [];
  /** @type {Map<string, DeadLetter | undefined>} */
  let deaths = new Map();
  /** @type {ReturnType<typeof bodyCard> | undefined} */
  let body;

  async function load() {
    const [itsTopic, latest] = await Promise.all([loadTopic(name), get(messagePath(name, id))]);
    [related, deaths] = await Promise.all([loadRelated(latest), loadDeaths(latest)]);
    [topic, message] = [itsTopic, latest];
    body = latest.state === "cancelled" ? undefined : (body ?? bodyCard(latest));
  }

  function view() {
    if (!message) return null;
    const words = t().message;
    const all = h("a.button", { href: links.messages(name, { key: message.key }) }, words.allOfKey);
    return [
      heading(
        words.title,
        h("bdi", messageName(message)),
        [statePill(message), tagView(message.tag)],
        messageActions(message),
      ),
      movingNotice(topic),
      verdict(message, topic),
      h(
        "div.columns",
        h("div.stack", progressCard(message, topic, deaths), timelineCard(message)),
        h("div.stack", body?.(), detailsCard(message), headersCard(message)),
      ),
      related.length > 0 && card({ title: words.related, tools: all }, messageTable(related)),
    ];
  }

  const trail = () => [
    { text: name, href: links.topic(name) },
    { text: t().topic.tabs.messages, href: links.messages(name) },
    { text: message ? messageName(message) : id },
  ];
  return { trail, load, view };
}

/** @param {Message} message @returns {Promise<Message[]>} */
async function loadRelated({ topic, key, id }) {
  if (!key) return [];
  const { messages } = await get(`${topicPath(topic)}/messages`, { key, limit: MOST_RELATED });
  return messages.filter((/** @type {Message} */ other) => other.id !== id);
}

/** Only a group's dead letters say why, and those are found by key. @param {Message} message */
async function loadDeaths({ topic, key, id, groups = [] }) {
  const dead = groups.filter((trace) => key && trace.state === "dead");
  const entries = dead.map(async ({ name }) => {
    /** @type {{ messages: DeadLetter[] } | undefined} */
    const page = await find(`${groupPath(topic, name)}/dead${queryText({ key })}`);
    return /** @type {const} */ ([name, page?.messages.find((letter) => letter.id === id)]);
  });
  return new Map(await Promise.all(entries));
}

/** @param {Message} message */
function messageActions(message) {
  if (message.state === "due" && may("admin", message.topic)) {
    return button(t().remove.verb, () => remove(message), { icon: "trash", kind: "risky" });
  }
  return (
    mayChange(message) && [
      button(t().cancel.verb, () => cancel(message), { icon: "cross", kind: "risky" }),
      button(t().reschedule.verb, () => reschedule(message), { icon: "clock" }),
      button(t().deliverNow.verb, () => deliverNow(message), { icon: "bolt", kind: "primary" }),
    ]
  );
}

/** @param {Message} message */
function detailsCard({ id, key, tag, tenant, priority, order_key, expires_after }) {
  return card(
    { title: t().message.details, tools: copyButton(() => id, t().message.copyId) },
    facts([
      ["ID", h("span.mono", id)],
      [t().content.key, labelView(key)],
      [t().content.tag, labelView(tag)],
      [t().content.tenant, labelView(tenant)],
      [t().content.priority, String(priority ?? 0)],
      [t().content.orderKey, labelView(order_key)],
      [t().message.expiresAfter, expires_after],
    ]),
  );
}

/** @param {Message} message */
function headersCard({ headers = {} }) {
  const entries = Object.entries(headers);
  const mono = (/** @type {string} */ text) => h("bdi.mono", visible(text));
  return (
    entries.length > 0 &&
    card(
      { title: t().content.headers },
      facts(entries.map(([name, value]) => [mono(name), mono(value)])),
    )
  );
}
