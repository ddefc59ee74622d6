// A group's dead letters, grouped by their errors.

import { resolveCounted } from "../actions/dead.js";
import { h } from "../lib/dom.js";
import { links } from "../lib/links.js";
import { may } from "../lib/roles.js";
import { t, word } from "../words/index.js";
import { errorView } from "./filter-facts.js";
import { card, count, iconButton, table } from "./widgets.js";

const MOST_SHOWN = 8;
/** An error goes into the address of its list. Servers and proxies refuse long ones. */
const LONGEST_ADDRESS = 4000;

/**
 * @param {string} topic @param {string} group @param {import("../lib/api.js").Filter} filter
 * @param {DeadSummary} summary
 */
export function errorsCard(topic, group, filter, summary) {
  const words = t().errors;
  const rows = summary.errors.slice(0, MOST_SHOWN).map(({ error, reason, count }) => ({
    died_by: summary.died_by,
    count,
    filter: { ...filter, reason, error: error ?? "" },
  }));
  const others = rows.reduce((rest, row) => rest - row.count, summary.count);

  /** @param {(typeof rows)[number]} row */
  function errorCell({ filter }) {
    const [href, error] = [links.group(topic, group, filter), errorView(filter.error)];
    return [
      href.length <= LONGEST_ADDRESS ? h("a", { href }, error) : error,
      h("span.excerpt", word(t().dead.reasons, filter.reason)),
    ];
  }

  /** @param {(typeof rows)[number]} row */
  const tools = (row) => [
    iconButton("redo", words.redrive, () => resolveCounted("redrive", topic, group, row)),
    iconButton("trash", words.discard, () => resolveCounted("discard", topic, group, row)),
  ];

  return (
    rows.length > 0 &&
    card(
      { title: words.title },
      table(rows, [
        { label: t().dead.error, kind: "text", cell: errorCell },
        { label: t().counts.dead, kind: "number", cell: (row) => count(row.count, "dead loud") },
        may("admin", topic) && { label: t().common.actions, kind: "tools", cell: tools },
      ]),
      others > 0 && h("div.card-foot.muted", words.others(others)),
    )
  );
}
