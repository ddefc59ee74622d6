// The bridges to other brokers.

import { h } from "../lib/dom.js";
import { excerpt } from "../lib/format.js";
import { links } from "../lib/links.js";
import { t, word } from "../words/index.js";
import { card, pill, table } from "./widgets.js";

/** @param {Bridge[]} bridges */
export function bridgesCard(bridges) {
  const words = t().bridges;
  const topicLink = (/** @type {Bridge} */ { topic }) =>
    h("a", { href: links.topic(topic) }, topic);
  return card(
    { title: words.title, note: words.note },
    table(bridges, [
      { label: words.bridge, kind: "lead", cell: bridgeCell },
      { label: t().topic.title, kind: "name", cell: topicLink },
      { label: words.intake, kind: "wide", cell: ({ intake }) => sideCell(intake, words.taken) },
      {
        label: words.target,
        kind: "wide",
        cell: ({ target }) => sideCell(target, words.forwarded),
      },
    ]),
  );
}

/** @param {Bridge} bridge */
export function isDown({ intake, target }) {
  return intake?.state === "down" || target?.state === "down";
}

const KINDS = { activemq: "ActiveMQ", kafka: "Kafka", rabbitmq: "RabbitMQ", redis: "Redis" };

/** @param {Bridge} bridge */
function bridgeCell({ name, kind }) {
  return [h("div.subject", h("bdi", excerpt(name))), h("span.excerpt", word(KINDS, kind))];
}

/** @param {BridgeSide | null} side @param {(passed: number, failed: number) => string} counts */
function sideCell(side, counts) {
  if (!side) return h("span.zero", "—");
  const tone = { up: "done", down: "dead" }[side.state] ?? "retrying";
  return [
    h(
      "div.subject",
      pill(tone, word(t().bridges.states, side.state)),
      h("span.muted", counts(side.passed, side.failed)),
    ),
    side.error &&
      h("bdi.failure.mono", { title: excerpt(side.error, 1000) }, excerpt(side.error, 240)),
  ];
}
