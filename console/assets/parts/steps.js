// The steps of a message's life, as its timeline and its groups show them.

import { h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { icon } from "./icons.js";

/** @typedef {import("../lib/dom.js").Child} Child */

/** @param {string} state A state, an outcome or an event. */
export function look(state) {
  return Object.hasOwn(LOOKS, state) ? LOOKS[state] : LOOKS.unknown;
}

/** @param {string} state @param {Child} title @param {Child[]} content */
export function step(state, title, ...content) {
  return h(
    "li",
    { class: look(state).tone, "data-state": state },
    h("span.node", icon(look(state).icon)),
    h("div", h("h3", title), content),
  );
}

/** @param {string | null | undefined} error */
export function errorText(error) {
  return error && h("pre.error", { tabindex: 0 }, visible(error));
}

/** @type {Record<string, { tone: string, icon: import("./icons.js").Icon }>} */
const LOOKS = {
  published: { tone: "scheduled", icon: "send" },
  scheduled: { tone: "scheduled", icon: "clock" },
  rescheduled: { tone: "scheduled", icon: "edit" },
  due: { tone: "ready", icon: "clock" },
  waiting: { tone: "ready", icon: "inbox" },
  redriven: { tone: "ready", icon: "redo" },
  leased: { tone: "leased", icon: "bolt" },
  retrying: { tone: "retrying", icon: "redo" },
  nacked: { tone: "retrying", icon: "cross" },
  lease_ended: { tone: "retrying", icon: "clock" },
  dead: { tone: "dead", icon: "alert" },
  acked: { tone: "done", icon: "check" },
  done: { tone: "idle", icon: "check" },
  snoozed: { tone: "idle", icon: "pause" },
  cancelled: { tone: "idle", icon: "cross" },
  discarded: { tone: "idle", icon: "trash" },
  skipped: { tone: "idle", icon: "next" },
  filtered: { tone: "idle", icon: "next" },
  unknown: { tone: "idle", icon: "inbox" },
};
