// Searching a topic's messages. The search is in the address, so it can be passed on.

import { cancelWhere, rescheduleWhere, whereOf } from "../actions/bulk.js";
import { refresh } from "../app/live.js";
import { filled, find, messagePath, topicPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, links } from "../lib/links.js";
import { Listing } from "../lib/listing.js";
import { may } from "../lib/roles.js";
import { fromInput, timeText } from "../lib/time.js";
import { field, onSubmit, select, timeField } from "../parts/fields.js";
import { icon } from "../parts/icons.js";
import { findById, listingFoot, messageTable } from "../parts/message-list.js";
import { button, card, empty, iconButton } from "../parts/widgets.js";
import { t } from "../words/index.js";
import { loadTopic, topicFrame, trailFrom } from "./topic-frame.js";

/** @typedef {import("../lib/api.js").Filter} Filter */

/** @param {string} name @param {Record<string, string>} query @returns {import("../app/live.js").Page} */
export function messagesPage(name, query) {
  const { key, key_prefix, tag, tenant, from, until } = query;
  const narrowing = filled({ key, key_prefix, tag, tenant, from, until });
  const isNarrowed = Object.keys(narrowing).length > 0;
  const state = query.state || (isNarrowed ? "any" : "scheduled");
  const isSearch = isNarrowed || state !== "scheduled";
  /** @type {Listing<Message>} */
  const listing = new Listing(`${topicPath(name)}/messages`, {
    ...narrowing,
    state: state === "any" ? undefined : state,
  });
  const searchForm = searchFormOf(name, { ...narrowing, state }, isSearch);
  /** @type {Topic} */
  let topic;
  /** @type {Message[]} */
  let byId = [];

  /** @param {import("../app/live.js").Change[]} changes */
  async function search(changes) {
    const listed = listing.follow(changes, (id) => find(messagePath(name, id)));
    [byId] = await Promise.all([key ? findById(name, key) : [], listed]);
  }

  function bulkActions() {
    const where = !listing.isEmpty && may("publish", name) && whereOf(listing.filter);
    const { cancel, reschedule } = t().bulk;
    return (
      where && [
        button(cancel.open, () => cancelWhere(name, where), { icon: "cross", kind: "risky" }),
        button(reschedule.open, () => rescheduleWhere(name, where), { icon: "clock" }),
      ]
    );
  }

  function nothing() {
    const words = t().search;
    if (isSearch) return empty(words.noMatch, words.noMatchText(topic.retention));
    const command = `laterq send ${name} hello --in 5m --key A-1001`;
    return empty(words.noneScheduled, words.noneScheduledText, command);
  }

  return {
    trail: () => trailFrom(name, t().topic.tabs.messages),
    async load(changes) {
      [topic] = await Promise.all([loadTopic(name), changes.length > 0 && search(changes)]);
    },
    view() {
      const words = t().search;
      const messages = [...byId, ...listing.items];
      return [
        topicFrame(topic, "messages"),
        searchForm(),
        card(
          {
            title: isSearch ? words.results : words.comingUp,
            note: words.asOf(timeText(listing.listedAt, "second")),
            tools: [bulkActions(), iconButton("redo", words.reload, refresh)],
          },
          messages.length > 0 ? messageTable(messages) : listing.isEmpty && nothing(),
          listingFoot(listing, isSearch ? undefined : topic.scheduled),
        ),
      ];
    },
    leave: () => listing.stop(),
  };
}

/** @param {string} topic @param {Filter} filter @param {boolean} isSearch */
function searchFormOf(topic, { key, key_prefix, tag, tenant, state, from, until }, isSearch) {
  let isStateChosen = isSearch;
  /** One who looks for an order wants it in any state, unless they have chosen one. */
  const oninput = (/** @type {{ target: HTMLInputElement }} */ { target }) => {
    if (target.name === "state") [state, isStateChosen] = [target.value, true];
    if (target.name === "key" && !isStateChosen) state = target.value ? "any" : "scheduled";
  };
  const onsubmit = onSubmit((values) => {
    const times = { from: fromInput(values.from, from), until: fromInput(values.until, until) };
    go(links.messages(topic, filled({ ...values, ...times })));
  });
  return () => {
    const words = t().search;
    const { scheduled, due } = t().message.states;
    return h(
      "form.card.filters",
      { role: "search", "aria-label": t().topic.tabs.messages, onsubmit, oninput },
      field("key", words.keyOrId, { value: key }),
      field("key_prefix", words.keyPrefix, { value: key_prefix }),
      field("tag", t().content.tag, { value: tag }),
      field("tenant", t().content.tenant, { value: tenant }),
      select("state", t().message.state, { any: t().common.any, scheduled, due }, state),
      timeField("from", words.from, from, { hint: undefined }),
      timeField("until", words.until, until, { hint: undefined }),
      h("button.button.primary", icon("search"), words.verb),
      isSearch && h("a.button", { href: links.messages(topic) }, words.clear),
    );
  };
}
