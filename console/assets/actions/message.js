// Sending, moving and cancelling a message.

import { call, topicPath } from "../lib/api.js";
import { links } from "../lib/links.js";
import { fromInput, now, relative } from "../lib/time.js";
import { ask } from "../parts/dialog.js";
import {
  field,
  folded,
  nameField,
  row,
  segments,
  select,
  textOf,
  timeField,
} from "../parts/fields.js";
import { messageName } from "../parts/message-list.js";
import { t, word } from "../words/index.js";
import { contentFields, headersField, readContent } from "./content.js";

/** @param {string} [topic] Asked for if it is not given. */
export function send(topic) {
  const words = t().send;
  const opened = new Date(now()).toJSON();
  // Sending again after a lost reply must not store a second message.
  const dedup_id = `console-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
  ask({
    title: topic ? words.titleTo(topic) : words.open,
    verb: words.verb,
    fields: (values) => [
      !topic && nameField(t().topic.title, "topic"),
      contentFields({}),
      dueFields(values, words.whens, opened),
      folded(
        headersField({}),
        row(
          select("if_exists", words.ifExists, words.ifExistsChoices),
          field("expires_after", t().message.expiresAfter, { hint: words.expiresHint }),
        ),
      ),
    ],
    async submit(values, untouched) {
      const target = topic ?? values.topic;
      const { id, due_at, outcome } = await call("POST", `${topicPath(target)}/messages`, {
        ...readContent(values, untouched, {}),
        ...readDue(values),
        if_exists: values.if_exists,
        expires_after: textOf(values.expires_after),
        dedup_id,
      });
      return {
        text: `${word(words.outcomes, outcome)} ${words.due(relative(Date.parse(due_at)))}`,
        isWarning: outcome === "kept" || outcome === "duplicate",
        link: { text: words.view, href: links.message(target, id) },
      };
    },
  });
}

/** @param {Message} message */
export function reschedule(message) {
  const words = t().reschedule;
  const { delay, time } = t().send.whens;
  ask({
    title: words.title(messageName(message)),
    verb: words.verb,
    fields: (values) => dueFields(values, { delay, time }, message.due_at),
    submit: (values) =>
      change(message, "reschedule", readDue(values), (at) => words.done(relative(Date.parse(at)))),
  });
}

/** @param {Message} message */
export function deliverNow(message) {
  const { title, text, verb, done } = t().deliverNow;
  const submit = () => change(message, "reschedule", { delay: "0s" }, () => done);
  ask({ title: title(messageName(message)), text, verb, submit });
}

/** @param {Message} message */
export function cancel(message) {
  const { title, text, verb, done } = t().cancel;
  const submit = () => change(message, "cancel", {}, () => done);
  ask({ title: title(messageName(message)), text, verb, isDestructive: true, submit });
}

/** Removes a message that is already due. @param {Message} message */
export function remove(message) {
  const { title, text, verb, done } = t().remove;
  const submit = async () => {
    await call("POST", `${topicPath(message.topic)}/cancel`, { ids: [message.id], force: true });
    return { text: done, thenOpen: links.messages(message.topic) };
  };
  ask({ title: title(messageName(message)), text, verb, isDestructive: true, submit });
}

/**
 * @param {Message} message @param {"cancel" | "reschedule"} route @param {object} fields
 * @param {(dueAt: string) => string} done
 */
async function change({ topic, id }, route, fields, done) {
  const { messages } = await call("POST", `${topicPath(topic)}/${route}`, { ids: [id], ...fields });
  if (messages.length === 0) return { text: t().message.gone, isWarning: true };
  if (messages[0].outcome === "too_late") return { text: t().message.tooLate, isWarning: true };
  return { text: done(messages[0].due_at) };
}

/** @param {Record<string, string>} values @param {Record<string, string>} whens @param {string} time */
function dueFields({ when = "delay" }, whens, time) {
  const words = t().send;
  return row(
    segments("when", words.when, whens),
    when === "delay" &&
      field("delay", words.delay, { value: "30m", required: true, hint: t().common.durationHint }),
    when === "time" && timeField("due_at", t().message.dueAt, time, { required: true }),
  );
}

/** @param {Record<string, string>} values */
function readDue({ delay, due_at }) {
  return { delay, due_at: fromInput(due_at) };
}
