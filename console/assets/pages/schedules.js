// A topic's recurring messages, with their next runs.

import { deleteSchedule, editSchedule } from "../actions/schedule.js";
import { refresh } from "../app/live.js";
import { get, topicPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { excerpt, number } from "../lib/format.js";
import { may } from "../lib/roles.js";
import { relative, timeText } from "../lib/time.js";
import { bodyExcerpt } from "../parts/body.js";
import { button, card, empty, facts, iconButton, pill, tagView } from "../parts/widgets.js";
import { t, word } from "../words/index.js";
import { loadTopic, topicFrame, trailFrom } from "./topic-frame.js";

const SCHEDULES_PER_PAGE = 20;

/** @param {string} name @returns {import("../app/live.js").Page} */
export function schedulesPage(name) {
  /** @type {Topic} */
  let topic;
  /** @type {{ schedules: Schedule[], next: string | null }} */
  let page;
  /** Where each page up to the shown one starts. @type {(string | null)[]} */
  const cursors = [null];

  function pager() {
    const { previous, next } = t().common;
    const turn = (/** @type {() => unknown} */ change) => () => {
      change();
      refresh();
    };
    return h(
      "div.actions",
      cursors.length > 1 &&
        button(
          previous,
          turn(() => cursors.pop()),
        ),
      page.next &&
        button(
          next,
          turn(() => cursors.push(page.next)),
        ),
    );
  }

  return {
    trail: () => trailFrom(name, t().topic.tabs.schedules),
    async load() {
      const query = { limit: SCHEDULES_PER_PAGE, cursor: cursors.at(-1) };
      [topic, page] = await Promise.all([
        loadTopic(name),
        get(`${topicPath(name)}/schedules`, query),
      ]);
    },
    view() {
      const words = t().schedule;
      const command = `laterq schedule set ${name} daily "send the report" --cron "0 9 * * *"`;
      const create = button(words.create, () => editSchedule(name), { icon: "plus" });
      return [
        topicFrame(topic, "schedules"),
        h("div.toolbar", h("p.muted", words.about), may("admin", name) && create),
        page.schedules.length === 0 &&
          h("section.card", empty(words.none, words.noneText, command)),
        h("div.stack", page.schedules.map(scheduleCard)),
        pager(),
      ];
    },
  };
}

/** @param {Schedule} schedule */
function scheduleCard(schedule) {
  const words = t().schedule;
  const { name, topic, message, fired, count, end_at, upcoming } = schedule;
  const rule = schedule.every
    ? words.every(schedule.every)
    : [h("code", schedule.cron), " · ", h("span.muted", schedule.time_zone)];
  const tools = may("admin", topic) && [
    iconButton("trash", words.delete, () => deleteSchedule(schedule)),
    iconButton("edit", words.edit, () => editSchedule(topic, schedule)),
  ];
  const runs = upcoming
    .map(Date.parse)
    .map((at) =>
      h(
        "li.scheduled",
        h("i.dot"),
        h("time", timeText(at, "daySecond")),
        h("span.muted", relative(at)),
      ),
    );
  const subject = h(
    "div.subject",
    message.key && h("bdi", excerpt(message.key)),
    tagView(message.tag),
  );
  return card(
    { title: [name, upcoming.length === 0 && pill("idle", words.ended)], tools },
    h(
      "div.columns.even",
      facts([
        [words.rule, rule],
        [t().message.title, [subject, bodyExcerpt(message)]],
        [words.fired, count === null ? number(fired) : `${number(fired)} / ${number(count)}`],
        [words.missed, word(words.missedChoices, schedule.missed)],
        [words.endAt, end_at && timeText(Date.parse(end_at), "daySecond")],
      ]),
      runs.length > 0 && h("div.runs", h("h3", words.upcoming), h("ol", runs)),
    ),
  );
}
