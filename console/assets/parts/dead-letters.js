// A group's dead letters, to be resolved one by one, by a choice or by a filter.

import { isNarrowed, loadSummary, resolveChosen, resolveMatching } from "../actions/dead.js";
import { refresh } from "../app/live.js";
import { filled, groupPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, links } from "../lib/links.js";
import { Listing } from "../lib/listing.js";
import { may } from "../lib/roles.js";
import { SlowCount } from "../lib/slow-count.js";
import { t, word } from "../words/index.js";
import { errorsCard } from "./dead-errors.js";
import { field, onSubmit, select } from "./fields.js";
import { errorView } from "./filter-facts.js";
import { icon } from "./icons.js";
import { listingFoot, messageCell, messageName } from "./message-list.js";
import { button, card, empty, failureView, iconButton, moment, table } from "./widgets.js";

/** @typedef {import("../lib/api.js").Filter} Filter */

/** @param {string} topic @param {string} group @param {Filter} filter */
export function deadLetterCards(topic, group, filter) {
  const path = groupPath(topic, group);
  /** @type {Listing<DeadLetter>} */
  const listing = new Listing(`${path}/dead`, filter);
  /** @type {SlowCount<DeadSummary>} */
  const summary = new SlowCount();
  /** @type {Set<string>} */
  const chosen = new Set();
  /** The group's count of dead letters, and what it would be if only the viewer had changed it. */
  let [count, expectedCount] = [0, 0];
  const chosenIds = () => listing.items.map(({ id }) => id).filter((id) => chosen.has(id));

  /** Only an empty list changes unasked. @param {import("../app/live.js").Change[]} changes @param {number} latest */
  async function load(changes, latest) {
    const isAnew = changes.some(({ ids }) => !ids) || (listing.isEmpty && latest !== expectedCount);
    if (isAnew) {
      await listing.restart();
      chosen.clear();
      expectedCount = latest;
    } else {
      await listing.follow(changes, async () => {
        expectedCount -= 1;
        return undefined;
      });
    }
    count = latest;
    if (listing.isEmpty) summary.clear();
    else if (isAnew || changes.length > 0)
      await summary.load(() => loadSummary(path, listing.filter));
  }

  /** @param {DeadLetter[]} letters @param {string} label */
  function choiceBox(letters, label) {
    const checked = letters.every(({ id }) => chosen.has(id));
    const onchange = () => {
      for (const { id } of letters) checked ? chosen.delete(id) : chosen.add(id);
    };
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  }

  /** @param {import("../actions/dead.js").Action} action @param {Parameters<typeof button>[2]} look */
  function bulkButton(action, look) {
    const [ids, words] = [chosenIds(), t()[action]];
    if (ids.length > 0) {
      return button(words.chosen(ids.length), () => resolveChosen(action, topic, group, ids), look);
    }
    const label = isNarrowed(filter) ? words.matching : words.all;
    return button(label, () => resolveMatching(action, topic, group, listing.filter), look);
  }

  function lettersTable() {
    const words = t().dead;
    const isAdmin = may("admin", topic);
    return table(listing.items, [
      isAdmin && {
        label: words.choice,
        head: choiceBox(listing.items, words.chooseAll),
        kind: "choice",
        cell: (letter) => choiceBox([letter], words.choose(messageName(letter))),
      },
      { label: t().message.title, kind: "lead", cell: messageCell, isFixed: true },
      { label: words.error, kind: "wide", cell: errorCell, isFixed: true },
      { label: words.diedAt, cell: (letter) => moment(letter.died_at) },
      isAdmin && {
        label: t().common.actions,
        kind: "tools",
        isFixed: true,
        cell: ({ id }) => [
          iconButton("redo", t().redrive.verb, () => resolveChosen("redrive", topic, group, [id])),
          iconButton("trash", t().discard.verb, () => resolveChosen("discard", topic, group, [id])),
        ],
      },
    ]);
  }

  function view() {
    const words = t().dead;
    const hasAny = listing.items.length > 0;
    const nothing = isNarrowed(filter)
      ? empty(words.noMatch, words.noMatchText)
      : empty(words.none, words.noneText);
    const tools = [
      count !== expectedCount && button(words.reload, refresh),
      hasAny &&
        may("admin", topic) && [
          bulkButton("discard", { icon: "trash", kind: "risky" }),
          bulkButton("redrive", { icon: "redo", kind: "primary" }),
        ],
    ];
    const list = card(
      { title: words.title, note: hasAny && words.note, tools },
      (!listing.isEmpty || isNarrowed(filter)) && filterForm(topic, group, filter),
      hasAny ? lettersTable() : listing.isEmpty && nothing,
      listingFoot(listing, summary.value?.count),
    );
    return [
      Boolean(summary.error) && failureView(summary.error, t().errors.uncounted),
      summary.value && errorsCard(topic, group, listing.filter, summary.value),
      list,
    ];
  }

  return { load, view, leave: () => listing.stop() };
}

/** @param {DeadLetter} letter */
function errorCell({ reason, attempt, error }) {
  const notes = [word(t().dead.reasons, reason), attempt > 0 && t().dead.attempts(attempt)];
  return [error && errorView(error), h("span.excerpt", notes.filter(Boolean).join(" · "))];
}

/** @param {string} topic @param {string} group @param {Filter} filter */
function filterForm(topic, group, filter) {
  const words = t().dead;
  const { key, tag, tenant, reason, error } = filter;
  const onsubmit = onSubmit((values) =>
    go(links.group(topic, group, { ...filled(values), error })),
  );
  return h(
    "form.filters",
    { role: "search", "aria-label": words.title, onsubmit },
    field("key", t().content.key, { value: key }),
    field("tag", t().content.tag, { value: tag }),
    field("tenant", t().content.tenant, { value: tenant }),
    select("reason", words.reason, { "": t().common.any, ...words.reasons }, reason),
    h("button.button", icon("search"), words.filter),
    isNarrowed(filter) && h("a.button", { href: links.group(topic, group) }, t().search.clear),
    error !== undefined && h("div.filter-note", h("span.muted", words.onlyError), errorView(error)),
  );
}
