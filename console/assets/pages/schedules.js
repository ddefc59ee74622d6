// A topic's recurring messages, with their next runs.

import { deleteSchedule, editSchedule } from "../actions/schedule.js";
import { refresh } from "../app/live.js";
import { get, topicPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { excerpt, number, spelled } from "../lib/format.js";
import { may } from "../lib/roles.js";
import { isZone, relative, timeText, zoneName } from "../lib/time.js";
import { bodyExcerpt } from "../parts/body.js";
import { marks } from "../parts/message-list.js";
import { button, card, empty, facts, iconButton, pill } from "../parts/widgets.js";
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

  /** A page whose last schedule was deleted gives way to the one before. @returns {Promise<typeof page>} */
  async function loadPage() {
    const query = { limit: SCHEDULES_PER_PAGE, cursor: cursors.at(-1) };
    const read = await get(`${topicPath(name)}/schedules`, query);
    if (read.schedules.length > 0 || read.next || cursors.length === 1) return read;
    cursors.pop();
    return loadPage();
  }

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
      [topic, page] = await Promise.all([loadTopic(name), loadPage()]);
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
  const subject = h(
    "div.subject",
    message.key && h("bdi", excerpt(spelled(message.key))),
    marks(message),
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
        [words.overlap, word(words.overlapChoices, schedule.overlap)],
        [words.endAt, end_at && timeText(Date.parse(end_at), "daySecond")],
      ]),
      upcoming.length > 0 && runsView(schedule),
    ),
  );
}

/** In the viewer's zone, and in the schedule's own where its clocks differ. @param {Schedule} schedule */
function runsView({ upcoming, time_zone }) {
  const runs = upcoming.map(Date.parse).map((at) => {
    const here = timeText(at, "weekday");
    const there = time_zone && isZone(time_zone) ? timeText(at, "weekday", time_zone) : here;
    return h(
      "li.scheduled",
      h("i.dot"),
      h("time.moment", h("span", here), there !== here && h("small", `${there} · ${time_zone}`)),
      h("span.muted", relative(at)),
    );
  });
  return h("div.runs", h("h3", t().schedule.upcoming(zoneName())), h("ol", runs));
}
