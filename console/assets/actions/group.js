// Steering and deleting a group.

import { call, groupPath } from "../lib/api.js";
import { links } from "../lib/links.js";
import { act, ask } from "../parts/dialog.js";
import { repeatNameField } from "../parts/fields.js";
import { t, word } from "../words/index.js";
import { placeChooser } from "./place.js";

/** @param {Group} group */
export function pause(group) {
  const { title, text, verb, done } = t().pause;
  ask({ title: title(group.name), text, verb, submit: () => steer(group, "pause", {}, done) });
}

/** @param {Group} group */
export function resume(group) {
  return act(`resume ${group.topic}/${group.name}`, () =>
    steer(group, "resume", {}, t().pause.resumed),
  );
}

/** @param {Group} group */
export function seek(group) {
  const words = t().seek;
  const to = placeChooser(words.to);
  ask({
    title: words.title(group.name),
    text: words.text,
    verb: words.verb,
    isDestructive: true,
    fields: to.fields,
    warnings: (values) => [to.warning(values) || word(words.effects, values.place ?? "earliest")],
    submit: (values) => steer(group, "seek", { to: to.read(values) }, words.done),
  });
}

/** @param {Group} group */
export function deleteGroup({ topic, name }) {
  ask({
    title: t().common.deleteTitle(name),
    text: t().group.deleteText,
    verb: t().group.delete,
    isDestructive: true,
    fields: () => repeatNameField(name),
    async submit() {
      await call("DELETE", groupPath(topic, name));
      return { text: t().common.deleted(name), thenOpen: links.topic(topic) };
    },
  });
}

/** @param {Group} group @param {string} route @param {object} request @param {string} text */
async function steer({ topic, name }, route, request, text) {
  await call("POST", `${groupPath(topic, name)}/${route}`, request);
  return { text };
}
