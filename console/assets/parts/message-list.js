// Lists of messages.

import { cancel, deliverNow, reschedule } from "../actions/message.js";
import { find, messagePath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { excerpt } from "../lib/format.js";
import { isSegment, links } from "../lib/links.js";
import { may } from "../lib/roles.js";
import { t, word } from "../words/index.js";
import { bodyExcerpt } from "./body.js";
import { button, failureView, iconButton, moment, pill, table, tagView } from "./widgets.js";

/** @param {Message[]} messages */
export function messageTable(messages, { namesTopics = false } = {}) {
  const words = t().message;
  const topicLink = (/** @type {Message} */ { topic }) =>
    h("a", { href: links.topic(topic) }, topic);
  return table(messages, [
    { label: words.title, kind: "lead", cell: messageCell },
    namesTopics && { label: t().topic.title, kind: "name", cell: topicLink },
    { label: words.state, cell: statePill },
    { label: words.dueAt, cell: (message) => moment(message.due_at) },
    messages.some(mayChange) && { label: t().common.actions, kind: "tools", cell: rowActions },
  ]);
}

/** A message's name, tag and the start of its body. @param {Stored} message */
export function messageCell(message) {
  const href = links.message(message.topic, message.id);
  return [
    h("div.subject", h("a", { href }, h("bdi", messageName(message))), tagView(message.tag)),
    bodyExcerpt(message),
  ];
}

/** People know a message by its key. @param {Stored} message */
export function messageName({ key, id }) {
  return key?.trim() ? excerpt(key, 80) : id;
}

/** @param {Message} message */
export function statePill({ state }) {
  const tone = { scheduled: "scheduled", due: "ready" }[state] ?? "idle";
  return pill(tone, word(t().message.states, state));
}

/** @param {Message} message */
export function mayChange({ state, topic }) {
  return state === "scheduled" && may("publish", topic);
}

/**
 * The message whose id is `text`, as a list of one or none.
 * @param {string} topic @param {string} text @returns {Promise<Message[]>}
 */
export async function findById(topic, text) {
  const message = isSegment(text) && (await find(messagePath(topic, text)));
  return message ? [message] : [];
}

/** The end of a list that may go on. @param {import("../lib/listing.js").Listing<any>} listing */
export function listingFoot(listing) {
  if (!listing.next) return null;
  const words = t().search;
  const isUnfound = listing.items.length === 0;
  const content = listing.search
    ? [h("span.muted", words.searching), button(words.stop, () => listing.stop())]
    : [
        isUnfound && h("span.muted", words.notYet),
        button(isUnfound ? words.goOn : t().common.showMore, () => listing.more()),
      ];
  return h("div.card-foot", Boolean(listing.error) && failureView(listing.error), content);
}

/** @param {Message} message */
function rowActions(message) {
  return (
    mayChange(message) && [
      iconButton("bolt", t().deliverNow.verb, () => deliverNow(message)),
      iconButton("clock", t().reschedule.verb, () => reschedule(message)),
      iconButton("cross", t().cancel.verb, () => cancel(message)),
    ]
  );
}
