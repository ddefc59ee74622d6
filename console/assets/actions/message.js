// Sending, moving and cancelling a message.

import { call, topicPath } from "../lib/api.js";
import { links } from "../lib/links.js";
import { relative, timeText } from "../lib/time.js";
import { ask } from "../parts/dialog.js";
import { field, folded, nameField, row, select, textOf } from "../parts/fields.js";
import { messageName } from "../parts/message-list.js";
import { t, word } from "../words/index.js";
import { contentFields, moreContentFields, readContent } from "./content.js";
import { dueChooser } from "./due.js";

/** @param {string} [topic] Asked for if it is not given. */
export function send(topic) {
  const words = t().send;
  const due = dueChooser(words.whens);
  // Sending again after a lost reply must not store a second message.
  const dedup_id = `console-${crypto.getRandomValues(new Uint32Array(3)).join("-")}`;
  ask({
    title: topic ? words.titleTo(topic) : words.open,
    verb: words.verb,
    fields: (values) => [
      !topic && nameField(t().topic.title, "topic"),
      contentFields({}),
      due.fields(values),
      folded(
        t().common.moreOptions,
        moreContentFields({}),
        row(
          select("if_exists", words.ifExists, words.ifExistsChoices),
          field("expires_after", t().message.expiresAfter, { hint: words.expiresHint }),
        ),
        values.if_exists === "replace" &&
          field("max_wait", words.maxWait, { hint: words.maxWaitHint }),
      ),
    ],
    warnings: due.warnings,
    async submit(values) {
      const target = topic ?? values.topic;
      const { id, due_at, outcome } = await call("POST", `${topicPath(target)}/messages`, {
        ...readContent(values),
        ...due.read(values),
        if_exists: values.if_exists,
        max_wait: textOf(values.max_wait),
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
  const { read, ...due } = dueChooser(words.whens, message.due_at);
  ask({
    title: words.title(messageName(message)),
    text: words.present(timeText(Date.parse(message.due_at), "weekday")),
    verb: words.verb,
    ...due,
    submit: (values) =>
      apply(message, "reschedule", read(values), (at) => words.done(relative(Date.parse(at)))),
  });
}

/** @param {Message} message */
export function deliverNow(message) {
  const { title, text, verb, done } = t().deliverNow;
  const submit = () => apply(message, "reschedule", { delay: "0s" }, () => done);
  ask({ title: title(messageName(message)), text, verb, submit });
}

/** @param {Message} message */
export function cancel(message) {
  const { title, text, verb, done } = t().cancel;
  const submit = () => apply(message, "cancel", {}, () => done);
  ask({ title: title(messageName(message)), text, verb, isDestructive: true, submit });
}

/** Removes a message that is already due. @param {Message} message */
export function remove(message) {
  const { title, text, verb, done } = t().remove;
  const submit = async () => {
    const change = { path: topicPath(message.topic), ids: [message.id] };
    await call("POST", `${change.path}/cancel`, { ids: change.ids, force: true });
    return { text: done, change, thenOpen: links.messages(message.topic) };
  };
  ask({ title: title(messageName(message)), text, verb, isDestructive: true, submit });
}

/**
 * @param {Message} message @param {"cancel" | "reschedule"} route @param {object} fields
 * @param {(dueAt: string) => string} done
 */
async function apply({ topic, id }, route, fields, done) {
  const change = { path: topicPath(topic), ids: [id] };
  const { messages } = await call("POST", `${change.path}/${route}`, { ids: [id], ...fields });
  if (messages.length === 0) return { text: t().message.gone, isWarning: true, change };
  if (messages[0].outcome === "too_late")
    return { text: t().message.tooLate, isWarning: true, change };
  return { text: done(messages[0].due_at), change };
}
