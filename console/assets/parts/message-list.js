// Lists of messages.

import { cancel, deliverNow, reschedule } from "../actions/message.js";
import { find, messagePath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { excerpt, spelled } from "../lib/format.js";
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
    { label: words.title, kind: "lead", cell: messageCell, isFixed: true },
    namesTopics && { label: t().topic.title, kind: "name", cell: topicLink },
    { label: words.state, cell: statePill, isFixed: true },
    { label: words.dueAt, cell: (message) => moment(message.due_at) },
    messages.some(mayChange) && {
      label: t().common.actions,
      kind: "tools",
      cell: rowActions,
      isFixed: true,
    },
  ]);
}

/** A message's name, marks and the start of its body. @param {Stored} message */
export function messageCell(message) {
  const href = links.message(message.topic, message.id);
  return [
    h("div.subject", h("a", { href }, h("bdi", messageName(message))), marks(message)),
    bodyExcerpt(message),
  ];
}

/** What decides who gets a message, and in which order. @param {Content} content */
export function marks({ tag, tenant, priority, order_key }) {
  const words = t().content;
  const mark = (/** @type {string} */ label, /** @type {string} */ text) =>
    h("span.mark", label, " ", h("bdi", excerpt(spelled(text), 40)));
  return [
    tagView(tag),
    tenant && mark(words.tenant, tenant),
    Boolean(priority) && mark(words.priority, String(priority)),
    order_key && mark(words.orderKey, order_key),
  ];
}

/** People know a message by its key. @param {Stored} message */
export function messageName({ key, id }) {
  return key?.trim() ? excerpt(spelled(key), 80) : id;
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
  const id = text.trim();
  const message = isSegment(id) && (await find(messagePath(topic, id)));
  return message ? [message] : [];
}

/**
 * The end of a list that may go on.
 * @param {import("../lib/listing.js").Listing<any>} listing @param {number} [total] If it is known.
 */
export function listingFoot(listing, total) {
  const words = t().search;
  const shown = listing.items.length;
  if (!listing.next) return shown > 0 && h("div.card-foot.muted", words.allShown(shown));
  const count = total && total > shown ? words.shownOf(shown, total) : words.shownSoFar(shown);
  const [note, action] = listing.search
    ? [words.searching, button(words.stop, () => listing.stop())]
    : [
        shown ? count : words.notYet,
        button(shown ? t().common.showMore : words.goOn, () => listing.more()),
      ];
  return h(
    "div.card-foot",
    Boolean(listing.error) && failureView(listing.error),
    h("span.muted", note),
    action,
  );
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
