// Finding a key or an id without knowing its topic.

import { get, getAll, topicPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { excerpt } from "../lib/format.js";
import { links } from "../lib/links.js";
import { spellings } from "../lib/listing.js";
import { loadRoles } from "../lib/roles.js";
import { findById, messageTable } from "../parts/message-list.js";
import { empty, heading } from "../parts/widgets.js";
import { t } from "../words/index.js";

const MOST_TOPICS = 100;
const MOST_PER_TOPIC = 20;

/** @param {string} text @returns {import("../app/live.js").Page} */
export function findPage(text) {
  /** @type {Awaited<ReturnType<typeof searchTopic>>[]} */
  let results = [];
  let topicCount = 0;
  return {
    trail: () => [{ text: t().search.verb }],
    async load(changes) {
      if (changes.length === 0 || !text) return;
      /** @type {Topic[]} */
      const topics = await getAll("v1/topics", "topics");
      const searches = topics.slice(0, MOST_TOPICS).map(({ name }) => searchTopic(name, text));
      [results, topicCount] = [await Promise.all(searches), topics.length];
    },
    view() {
      const words = t().find;
      const messages = results.flatMap((result) => result.messages);
      const more = results
        .filter((result) => result.hasMore)
        .map(({ topic, key }) =>
          h("a.button", { href: links.messages(topic, { key }) }, words.moreIn(topic)),
        );
      return [
        heading(
          t().search.keyOrId,
          h("bdi", excerpt(text)),
          h("span.muted", words.searched(results.length)),
        ),
        topicCount > MOST_TOPICS && h("p.notice.retrying", words.partial(topicCount - MOST_TOPICS)),
        h(
          "section.card",
          messages.length > 0
            ? messageTable(messages, { namesTopics: true })
            : empty(t().search.noMatch, words.noMatchText),
          more.length > 0 && h("div.card-foot", more),
        ),
      ];
    },
  };
}

/** @param {string} topic @param {string} text */
async function searchTopic(topic, text) {
  const found = (await findByKey(topic, text)) ?? {
    messages: await findById(topic, text),
    key: text,
    hasMore: false,
  };
  if (found.messages.length > 0) await loadRoles(topic);
  return { topic, ...found };
}

/** @param {string} topic @param {string} text */
async function findByKey(topic, text) {
  for (const { key } of spellings({ key: text })) {
    /** @type {{ messages: Message[], next: string | null }} */
    const { messages, next } = await get(`${topicPath(topic)}/messages`, {
      key,
      limit: MOST_PER_TOPIC,
    });
    if (messages.length > 0) return { messages, key, hasMore: Boolean(next) };
  }
}
