// Finding a key or an id without knowing its topic.

import { get, getAll, topicPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { excerpt } from "../lib/format.js";
import { links } from "../lib/links.js";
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
    async load(hasChanged) {
      if (!hasChanged || !text) return;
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
        .map(({ topic }) =>
          h("a.button", { href: links.messages(topic, { key: text }) }, words.moreIn(topic)),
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
  const page = await get(`${topicPath(topic)}/messages`, { key: text, limit: MOST_PER_TOPIC });
  /** @type {Message[]} */
  const messages = page.messages.length > 0 ? page.messages : await findById(topic, text);
  if (messages.length > 0) await loadRoles(topic);
  return { topic, messages, hasMore: Boolean(page.next) };
}
