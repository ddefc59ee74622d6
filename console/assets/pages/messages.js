// Searching a topic's messages. The search is in the address, so it can be passed on.

import { refresh } from "../app/live.js";
import { topicPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, links } from "../lib/links.js";
import { Listing } from "../lib/listing.js";
import { fromInput, timeText } from "../lib/time.js";
import { field, onSubmit, select, timeField } from "../parts/fields.js";
import { icon } from "../parts/icons.js";
import { findById, listingFoot, messageTable } from "../parts/message-list.js";
import { card, empty, iconButton } from "../parts/widgets.js";
import { t } from "../words/index.js";
import { loadTopic, topicFrame, trailFrom } from "./topic-frame.js";

/**
 * @param {string} name @param {Record<string, string>} query @param {AbortSignal} closed
 * @returns {import("../app/live.js").Page}
 */
export function messagesPage(name, { key, tag, state, from, until }, closed) {
  const filter = { key, tag, state, from, until };
  const isSearch = Object.values(filter).some(Boolean);
  /** @type {Listing<Message>} */
  const listing = new Listing(
    `${topicPath(name)}/messages`,
    isSearch ? filter : { state: "scheduled" },
    closed,
  );
  /** @type {Topic} */
  let topic;
  /** @type {Message[]} */
  let byId = [];

  async function search() {
    [byId] = await Promise.all([key ? findById(name, key) : [], listing.restart()]);
  }

  function nothing() {
    const words = t().search;
    if (isSearch) return empty(words.noMatch, words.noMatchText(topic.retention));
    const command = `laterq send ${name} hello --in 5m --key A-1001`;
    return empty(words.noneScheduled, words.noneScheduledText, command);
  }

  return {
    trail: () => trailFrom(name, t().topic.tabs.messages),
    async load(hasChanged) {
      [topic] = await Promise.all([loadTopic(name), hasChanged && search()]);
    },
    view() {
      const words = t().search;
      const messages = [...byId, ...listing.items];
      const clear = h("a.button", { href: links.messages(name) }, words.clear);
      return [
        topicFrame(topic, "messages"),
        searchForm(name, filter),
        card(
          {
            title: isSearch ? words.results : words.comingUp,
            note: words.asOf(timeText(listing.listedAt, "second")),
            tools: [isSearch && clear, iconButton("redo", words.reload, refresh)],
          },
          messages.length > 0 ? messageTable(messages) : listing.isEmpty && nothing(),
          listingFoot(listing),
        ),
      ];
    },
  };
}

/** @param {string} topic @param {Record<string, string>} filter */
function searchForm(topic, { key, tag, state, from, until }) {
  const words = t().search;
  const { scheduled, due } = t().message.states;
  const onsubmit = onSubmit((values) =>
    go(
      links.messages(topic, {
        ...values,
        from: fromInput(values.from),
        until: fromInput(values.until),
      }),
    ),
  );
  return h(
    "form.card.filters",
    { role: "search", "aria-label": t().topic.tabs.messages, onsubmit },
    field("key", words.keyOrId, { value: key }),
    field("tag", t().content.tag, { value: tag }),
    select("state", t().message.state, { "": t().common.any, scheduled, due }, state),
    timeField("from", words.from, from, { hint: undefined }),
    timeField("until", words.until, until, { hint: undefined }),
    h("button.button.primary", icon("search"), words.verb),
  );
}
