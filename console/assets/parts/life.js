// A message's life: in one sentence, and step by step.

import { discard, redrive } from "../actions/dead.js";
import { h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { links } from "../lib/links.js";
import { may } from "../lib/roles.js";
import { duration, now, relative, timeText } from "../lib/time.js";
import { t, word } from "../words/index.js";
import { icon } from "./icons.js";
import { button, card, pill } from "./widgets.js";

/** @typedef {import("./icons.js").Icon} Icon */
/** @typedef {import("../lib/dom.js").Child} Child */

/** Names the gravest state that the message has in any group. @param {Message} message @param {Topic} topic */
export function verdict(message, topic) {
  const words = t().verdict;
  const say = (/** @type {string} */ state, /** @type {string} */ text) =>
    h("p.notice.verdict", { class: look(state).tone }, icon(look(state).icon), text);
  if (message.state === "cancelled") return say("cancelled", words.cancelled);
  if (message.state === "scheduled") {
    return say("scheduled", words.scheduled(relative(Date.parse(message.due_at))));
  }
  for (const state of /** @type {const} */ (["dead", "retrying", "leased", "waiting", "done"])) {
    const traces = message.groups?.filter((trace) => stateOf(trace, message, topic) === state);
    if (traces?.length) return say(state, words[state](traces.map((trace) => trace.name)));
  }
  return say("waiting", words.untaken);
}

/** @param {Message} message @param {Topic} topic @param {Map<string, DeadLetter | undefined>} deaths */
export function lifeCard(message, topic, deaths) {
  const words = t().life;
  const [created, due] = [Date.parse(message.created_at), Date.parse(message.due_at)];
  const delay = due > created ? words.delay(duration(due - created)) : words.noDelay;
  const rank = (/** @type {Trace} */ trace) =>
    Number(stateOf(trace, message, topic) === "otherTag");
  const traces = (message.groups ?? []).toSorted((one, other) => rank(one) - rank(other));
  const steps = [step("published", words.published, stamp(created), h("p.muted", delay))];
  if (message.state === "cancelled") {
    steps.push(
      step("cancelled", words.cancelled, h("p.muted", words.wasDue(timeText(due, "exact")))),
    );
  } else {
    const isAhead = message.state === "scheduled";
    const waited = Math.min(1, Math.max(0, (now() - created) / (due - created) || 0));
    const meter = h("div.meter", h("div", { style: { width: `${100 * waited}%` } }));
    steps.push(
      isAhead
        ? step("scheduled", words.fallsDue, stamp(due), meter)
        : step("due", words.fellDue, stamp(due)),
      ...traces.map((trace) => groupStep(trace, message, topic, deaths.get(trace.name))),
    );
  }
  return card({ title: words.title }, h("ol.life", steps));
}

/** @type {Record<string, { tone: string, icon: Icon }>} */
const LOOKS = {
  published: { tone: "scheduled", icon: "send" },
  scheduled: { tone: "scheduled", icon: "clock" },
  due: { tone: "ready", icon: "clock" },
  waiting: { tone: "ready", icon: "inbox" },
  leased: { tone: "leased", icon: "bolt" },
  retrying: { tone: "retrying", icon: "redo" },
  dead: { tone: "dead", icon: "alert" },
  done: { tone: "done", icon: "check" },
  cancelled: { tone: "idle", icon: "cross" },
  otherTag: { tone: "idle", icon: "next" },
};

/** @param {string} state */
function look(state) {
  return LOOKS[state] ?? { tone: "idle", icon: "inbox" };
}

/**
 * Tells apart two cases that the server's states do not.
 * @param {Trace} trace @param {Message} message @param {Topic} topic
 */
function stateOf({ name, state }, message, topic) {
  const tags = topic.groups.find((group) => group.name === name)?.tags;
  const isUnwanted = tags && !tags.includes(message.tag ?? "");
  if (isUnwanted && (state === "done" || state === "waiting")) return "otherTag";
  return state === "waiting" && message.state === "scheduled" ? "ahead" : state;
}

/** @param {Trace} trace @param {Message} message @param {Topic} topic @param {DeadLetter} [death] */
function groupStep(trace, message, topic, death) {
  const words = t().life;
  const group = topic.groups.find(({ name }) => name === trace.name);
  const state = stateOf(trace, message, topic);
  const selection = { ids: [message.id] };
  const notes = [
    death ? word(t().dead.reasons, death.reason) : word(words.meanings, state),
    trace.attempt && group && words.attempt(trace.attempt, group.max_attempts),
    group?.paused && state !== "done" && state !== "otherTag" && words.paused,
  ];
  return step(
    state,
    [
      h("a", { href: links.group(topic.name, trace.name) }, trace.name),
      pill(look(state).tone, word(words.states, state)),
    ],
    death && stamp(Date.parse(death.died_at)),
    h("p.muted", notes.filter(Boolean).join(" · ")),
    trace.error && h("pre.error", { tabindex: 0 }, visible(trace.error)),
    state === "dead" &&
      may("admin", topic.name) &&
      h(
        "div.actions",
        button(t().redrive.verb, () => redrive(topic.name, trace.name, selection), {
          icon: "redo",
        }),
        button(t().discard.verb, () => discard(topic.name, trace.name, selection), {
          icon: "trash",
          kind: "risky",
        }),
      ),
  );
}

/** @param {string} state @param {Child} title @param {Child[]} content */
function step(state, title, ...content) {
  return h(
    "li",
    { class: look(state).tone, "data-state": state },
    h("span.node", icon(look(state).icon)),
    h("div", h("h3", title), content),
  );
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
