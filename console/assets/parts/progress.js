// How far a message has come: in one sentence, and group by group.

import { resolveChosen } from "../actions/dead.js";
import { h } from "../lib/dom.js";
import { links } from "../lib/links.js";
import { may } from "../lib/roles.js";
import { relative } from "../lib/time.js";
import { t, word } from "../words/index.js";
import { icon } from "./icons.js";
import { errorText, look, step } from "./steps.js";
import { button, card, pill } from "./widgets.js";

/**
 * Names the gravest state that the message has in any group, or else each way in which it ended.
 * @param {Message} message @param {Topic} topic
 */
export function verdict(message, topic) {
  const words = t().verdict;
  const say = (/** @type {string} */ state, /** @type {string} */ text) =>
    h("p.notice.verdict", { class: look(state).tone }, icon(look(state).icon), text);
  if (message.state === "cancelled") return say("cancelled", words.cancelled);
  if (message.state === "scheduled") {
    return say("scheduled", words.scheduled(relative(Date.parse(message.due_at))));
  }
  const groupsIn = (/** @type {string} */ state) =>
    (message.groups ?? [])
      .filter((trace) => stateOf(trace, message, topic) === state)
      .map(({ name }) => name);
  const open = OPEN.find((state) => groupsIn(state).length > 0);
  const states = open ? [open] : ENDED.filter((state) => groupsIn(state).length > 0);
  if (states.length === 0) return say("waiting", words.untaken);
  return say(states[0], words.join(states.map((state) => words[state](groupsIn(state)))));
}

/** @param {Message} message @param {Topic} topic @param {Map<string, DeadLetter | undefined>} deaths */
export function progressCard(message, topic, deaths) {
  const rank = (/** @type {Trace} */ trace) =>
    Number(stateOf(trace, message, topic) === "filtered");
  const traces = (message.groups ?? []).toSorted((one, other) => rank(one) - rank(other));
  const steps = traces.map((trace) => groupStep(trace, message, topic, deaths.get(trace.name)));
  return (
    message.state !== "cancelled" &&
    steps.length > 0 &&
    card({ title: t().group.plural }, h("ul.life", steps))
  );
}

const OPEN = /** @type {const} */ (["dead", "retrying", "leased", "waiting"]);
const ENDED = /** @type {const} */ (["acked", "discarded", "skipped", "done"]);

/**
 * The outcome of a group that is done. For one that waits, also what it will do.
 * @param {Trace} trace @param {Message} message @param {Topic} topic
 */
function stateOf({ name, state, outcome, attempt }, message, topic) {
  if (state !== "waiting") return outcome ?? state;
  const tags = topic.groups.find((group) => group.name === name)?.tags;
  // A group keeps a message that it has taken, whatever its tags are now.
  const isTaken = attempt || message.history?.some(({ group }) => group === name);
  if (tags && !tags.includes(message.tag ?? "") && !isTaken) return "filtered";
  return message.state === "scheduled" ? "ahead" : state;
}

/** @param {Trace} trace @param {Message} message @param {Topic} topic @param {DeadLetter} [death] */
function groupStep(trace, message, topic, death) {
  const words = t().progress;
  const group = topic.groups.find(({ name }) => name === trace.name);
  const state = stateOf(trace, message, topic);
  const notes = [
    death ? word(t().dead.reasons, death.reason) : word(words.meanings, state),
    trace.attempt && group && words.attempt(trace.attempt, group.max_attempts),
    group?.paused && trace.state !== "done" && state !== "filtered" && words.paused,
  ];
  const resolve = (/** @type {import("../actions/dead.js").Action} */ action) => () =>
    resolveChosen(action, topic.name, trace.name, [message.id]);
  return step(
    state,
    [
      h("a", { href: links.group(topic.name, trace.name) }, trace.name),
      pill(look(state).tone, word(words.states, state)),
    ],
    h("p.muted", notes.filter(Boolean).join(" · ")),
    errorText(trace.error),
    state === "dead" &&
      may("admin", topic.name) &&
      h(
        "div.actions",
        button(t().redrive.verb, resolve("redrive"), { icon: "redo" }),
        button(t().discard.verb, resolve("discard"), { icon: "trash", kind: "risky" }),
      ),
  );
}
