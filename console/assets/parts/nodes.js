// The nodes of a replicated set.

import { h } from "../lib/dom.js";
import { excerpt, size } from "../lib/format.js";
import { duration } from "../lib/time.js";
import { t, word } from "../words/index.js";
import { card, pill, table } from "./widgets.js";

/** From here on, a follower's lag calls for attention. */
const NOTABLE_LAG_MS = 10_000;

/** @param {NodeSet} set */
export function nodesCard({ nodes, journal_bytes = 0 }) {
  const words = t().nodes;
  const tools = nodes.length === 1 && pill("retrying", words.alone);
  return card(
    { title: words.title, note: words.journal(size(journal_bytes)), tools },
    table(nodes, [
      { label: words.node, kind: "lead", cell: urlCell },
      { label: words.role, kind: "name", cell: roleCell },
      { label: words.lag, kind: "number", cell: lagCell },
    ]),
  );
}

/** @param {SetNode} node */
function urlCell({ url }) {
  return h("div.subject", h("bdi", excerpt(url)));
}

/** @param {SetNode} node */
function roleCell({ role }) {
  return pill(role === "leader" ? "done" : "idle", word(t().nodes.roles, role));
}

/** @param {SetNode} node */
function lagCell({ lag_ms }) {
  const look = lag_ms > NOTABLE_LAG_MS ? "retrying loud" : !lag_ms && "zero";
  return h("span.count", { class: look }, lag_ms ? duration(lag_ms) : "—");
}
