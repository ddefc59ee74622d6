// A group's counts, dead letters and settings.

import { deleteGroup, editGroup, pause, resume, seek } from "../actions/group.js";
import { get, groupPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { loadRoles, may } from "../lib/roles.js";
import { groupPill, groupTiles } from "../parts/counts.js";
import { deadLettersCard } from "../parts/dead-letters.js";
import { icon } from "../parts/icons.js";
import { button, card, facts, heading, iconButton, tagView } from "../parts/widgets.js";
import { t } from "../words/index.js";
import { trailFrom } from "./topic-frame.js";

/**
 * @param {string} topic @param {string} name @param {Record<string, string>} query
 * @param {AbortSignal} closed
 * @returns {import("../app/live.js").Page}
 */
export function groupPage(topic, name, { key, tag, reason }, closed) {
  const dead = deadLettersCard(topic, name, { key, tag, reason }, closed);
  /** @type {Group} */
  let group;
  return {
    trail: () => trailFrom(topic, name),
    async load(hasChanged) {
      [group] = await Promise.all([
        get(groupPath(topic, name)),
        loadRoles(topic),
        hasChanged && dead.load(),
      ]);
      await dead.follow(group.dead, hasChanged);
    },
    view: () => [
      heading(t().group.title, name, groupPill(group), may("admin", topic) && groupActions(group)),
      group.paused && pauseNotice(group),
      groupTiles(group),
      dead.view(),
      settingsCard(group),
    ],
  };
}

/** @param {Group} group */
function pauseNotice({ pause_reason }) {
  const reason = pause_reason && h("p.mono", visible(pause_reason));
  return h("div.notice.idle", icon("pause"), h("div", t().pause.notice, reason));
}

/** @param {Group} group */
function groupActions(group) {
  return [
    iconButton("trash", t().group.delete, () => deleteGroup(group)),
    button(t().common.settings, () => editGroup(group.topic, group), { icon: "edit" }),
    button(t().seek.verb, () => seek(group), { icon: "seek" }),
    group.paused
      ? button(t().pause.resume, () => resume(group), { icon: "play", kind: "primary" })
      : button(t().pause.verb, () => pause(group), { icon: "pause" }),
  ];
}

/** @param {Group} group */
function settingsCard(group) {
  const words = t().settings;
  const { webhook } = group;
  return card(
    { title: t().common.settings },
    h(
      "div.columns.even",
      facts([
        [words.lease, group.lease],
        [words.maxAttempts, group.max_attempts],
        [words.backoff, group.backoff.join(" → ")],
        [words.jitter, `${Math.round(group.jitter * 1000) / 10}%`],
      ]),
      facts([
        [words.tags, group.tags ? h("div.actions", group.tags.map(tagView)) : words.allTags],
        [words.ordered, group.ordered ? words.orderedHint : words.unordered],
        [words.rate, group.rate === null ? words.noRate : t().units.perSecond(String(group.rate))],
        ["Webhook", webhook && h("bdi.mono", visible(webhook.url))],
      ]),
    ),
  );
}
