// A group's counts, dead letters, tenants and settings.

import { deleteGroup, pause, resume, seek } from "../actions/group.js";
import { editGroup } from "../actions/group-settings.js";
import { rotateSecret } from "../actions/webhook.js";
import { filled, get, groupPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { may } from "../lib/roles.js";
import { groupPill, groupTiles } from "../parts/counts.js";
import { deadLetterCards } from "../parts/dead-letters.js";
import { icon } from "../parts/icons.js";
import { tenantsCard } from "../parts/tenants.js";
import { button, card, facts, heading, iconButton, tagView } from "../parts/widgets.js";
import { t } from "../words/index.js";
import { loadTopic, movingNotice, trailFrom } from "./topic-frame.js";

/**
 * @param {string} topicName @param {string} name @param {Record<string, string>} query
 * @returns {import("../app/live.js").Page}
 */
export function groupPage(topicName, name, { key, tag, tenant, reason, error }) {
  // An empty error asks for the letters that have none.
  const dead = deadLetterCards(topicName, name, { ...filled({ key, tag, tenant, reason }), error });
  const tenants = tenantsCard();
  /** @type {Topic} */
  let topic;
  /** @type {Group} */
  let group;
  return {
    trail: () => trailFrom(topicName, name),
    async load(changes) {
      [group, topic] = await Promise.all([get(groupPath(topicName, name)), loadTopic(topicName)]);
      await Promise.all([dead.load(changes, group.dead), tenants.load(group)]);
    },
    view: () => [
      heading(
        t().group.title,
        name,
        groupPill(group),
        may("admin", topicName) && groupActions(group),
      ),
      movingNotice(topic),
      group.paused && pauseNotice(group),
      groupTiles(group),
      dead.view(),
      tenants.view(group),
      settingsCard(group),
      group.webhook && webhookCard(group, group.webhook),
    ],
    leave: dead.leave,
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
  const rate = (/** @type {number | null | undefined} */ value) =>
    value ? t().units.perSecond(String(value)) : words.noLimit;
  return card(
    { title: t().common.settings },
    h(
      "div.columns.even",
      facts([
        [words.lease, group.lease],
        [words.maxAttempts, group.max_attempts],
        [words.backoff, group.backoff.join(" → ")],
        [words.jitter, `${Math.round(group.jitter * 1000) / 10}%`],
        [words.timeout, group.timeout ?? words.noLimit],
      ]),
      facts([
        [words.tags, group.tags ? h("div.actions", group.tags.map(tagView)) : words.allTags],
        [words.ordered, group.ordered ? words.orderedHint : words.unordered],
        [words.rate, rate(group.rate)],
        [words.tenantRate, rate(group.tenant_rate)],
        [words.tenantConcurrency, group.tenant_concurrency ?? words.noLimit],
      ]),
    ),
  );
}

/** @param {Group} group @param {Webhook} webhook */
function webhookCard(group, { url, timeout, concurrency, headers = {} }) {
  const words = t().webhook;
  const rotate = button(words.rotate, () => rotateSecret(group), { icon: "redo" });
  const names = Object.keys(headers);
  return card(
    { title: "Webhook", tools: may("admin", group.topic) && rotate },
    h(
      "div.columns.even",
      facts([
        [words.url, h("bdi.mono", visible(url))],
        [words.headers, names.length > 0 && h("div.actions", names.map(tagView))],
      ]),
      facts([
        [words.timeout, timeout],
        [words.concurrency, concurrency],
      ]),
    ),
  );
}
