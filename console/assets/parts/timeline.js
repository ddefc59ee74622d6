// What has happened to a message, step by step.

import { h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { duration, now, relative, timeText } from "../lib/time.js";
import { t, word } from "../words/index.js";
import { errorText, step } from "./steps.js";
import { card, meter, tagView } from "./widgets.js";

/** After the publish, the server keeps this many of the latest events. */
const KEPT_EVENTS = 20;

/** @param {Message} message */
export function timelineCard(message) {
  const words = t().timeline;
  const { history = [] } = message;
  const mayLackEvents = history.length > KEPT_EVENTS;
  // Falling due is no event. It comes after all that can be done to a scheduled message.
  const own = history.filter(({ group }) => !group);
  const groups = history.filter(({ group }) => group);
  const isUnmoved = own.length === 1 && !mayLackEvents;
  return card(
    { title: words.title, note: mayLackEvents && words.shortened(KEPT_EVENTS) },
    h("ol.life.timeline", own.map(eventStep), dueStep(message, isUnmoved), groups.map(eventStep)),
  );
}

/** @param {HistoryEvent} event */
function eventStep({ at, event, by, group, attempt, error }) {
  const words = t().timeline;
  const notes = [attempt && words.attempt(attempt), by && words.by(visible(by))].filter(Boolean);
  return step(
    event,
    [word(words.events, event), tagView(group), notes.length > 0 && h("small", notes.join(" · "))],
    stamp(Date.parse(at)),
    errorText(error),
  );
}

/** @param {Message} message @param {boolean} isUnmoved */
function dueStep({ state, created_at, due_at }, isUnmoved) {
  const words = t().timeline;
  const [created, due] = [Date.parse(created_at), Date.parse(due_at)];
  if (state === "cancelled")
    return step("never", words.neverDue, h("p.muted", words.wasDue(timeText(due, "exact"))));
  const delay = isUnmoved && due > created && h("small", words.delay(duration(due - created)));
  if (state !== "scheduled") return step("due", [words.fellDue, delay], stamp(due));
  const waited = Math.min(1, Math.max(0, (now() - created) / (due - created) || 0));
  return step("scheduled", [words.fallsDue, delay], stamp(due), meter(waited, "scheduled"));
}

/** @param {number} at */
function stamp(at) {
  const datetime = new Date(at).toJSON();
  return h(
    "p",
    h("time", { datetime, title: datetime }, timeText(at, "exact")),
    h("span.muted", ` · ${relative(at)}`),
  );
}
