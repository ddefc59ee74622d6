// A group's dead letters, to be resolved one by one, by a choice or by a filter.

import { discard, isNarrowed, redrive } from "../actions/dead.js";
import { refresh } from "../app/live.js";
import { groupPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { excerpt } from "../lib/format.js";
import { go, links } from "../lib/links.js";
import { Listing } from "../lib/listing.js";
import { may } from "../lib/roles.js";
import { t, word } from "../words/index.js";
import { field, onSubmit, select } from "./fields.js";
import { icon } from "./icons.js";
import { listingFoot, messageCell, messageName } from "./message-list.js";
import { button, card, empty, iconButton, moment, table } from "./widgets.js";

/**
 * @param {string} topic @param {string} group @param {import("../actions/dead.js").Filter} filter
 * @param {AbortSignal} closed
 */
export function deadLettersCard(topic, group, filter, closed) {
  /** @type {Listing<DeadLetter>} */
  const listing = new Listing(`${groupPath(topic, group)}/dead`, filter, closed);
  /** @type {Set<string>} */
  const chosen = new Set();
  let [countWhenListed, count] = [0, 0];
  const chosenIds = () => listing.items.map(({ id }) => id).filter((id) => chosen.has(id));

  async function load() {
    await listing.restart();
    chosen.clear();
  }

  /** Only an empty list changes unasked. @param {number} latest @param {boolean} isListed */
  async function follow(latest, isListed) {
    const mayLoad = !isListed && listing.isEmpty && latest !== count;
    if (mayLoad) await load();
    if (isListed || mayLoad) countWhenListed = latest;
    count = latest;
  }

  /** @param {DeadLetter[]} letters @param {string} label */
  function choiceBox(letters, label) {
    const checked = letters.every(({ id }) => chosen.has(id));
    const onchange = () => {
      for (const { id } of letters) checked ? chosen.delete(id) : chosen.add(id);
    };
    return h("input", { type: "checkbox", "aria-label": label, checked, onchange });
  }

  function bulkActions() {
    const ids = chosenIds();
    const selection = ids.length > 0 ? { ids } : /** @type {const} */ ({ all: true, ...filter });
    const label = (
      /** @type {{ chosen: (count: number) => string, matching: string, all: string }} */ words,
    ) =>
      ids.length > 0 ? words.chosen(ids.length) : isNarrowed(filter) ? words.matching : words.all;
    return [
      button(label(t().discard), () => discard(topic, group, selection), {
        icon: "trash",
        kind: "risky",
      }),
      button(label(t().redrive), () => redrive(topic, group, selection), {
        icon: "redo",
        kind: "primary",
      }),
    ];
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
      { label: t().message.title, kind: "lead", cell: messageCell },
      { label: words.error, kind: "wide", cell: errorCell },
      { label: words.diedAt, cell: (letter) => moment(letter.died_at) },
      isAdmin && {
        label: t().common.actions,
        kind: "tools",
        cell: ({ id }) => [
          iconButton("redo", t().redrive.verb, () => redrive(topic, group, { ids: [id] })),
          iconButton("trash", t().discard.verb, () => discard(topic, group, { ids: [id] })),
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
      count !== countWhenListed && button(words.reload, refresh),
      hasAny && may("admin", topic) && bulkActions(),
    ];
    return card(
      { title: words.title, note: hasAny && words.note, tools },
      (!listing.isEmpty || isNarrowed(filter)) && filterForm(topic, group, filter),
      hasAny ? lettersTable() : listing.isEmpty && nothing,
      listingFoot(listing),
    );
  }

  return { load, follow, view };
}

/** @param {DeadLetter} letter */
function errorCell({ reason, attempt, error }) {
  const notes = [word(t().dead.reasons, reason), attempt > 0 && t().dead.attempts(attempt)];
  return [
    error && h("bdi.failure.mono", excerpt(error, 240)),
    h("span.excerpt", notes.filter(Boolean).join(" · ")),
  ];
}

/** @param {string} topic @param {string} group @param {import("../actions/dead.js").Filter} filter */
function filterForm(topic, group, { key, tag, reason }) {
  const words = t().dead;
  const onsubmit = onSubmit((values) => go(links.group(topic, group, values)));
  return h(
    "form.filters",
    { role: "search", "aria-label": words.title, onsubmit },
    field("key", t().content.key, { value: key }),
    field("tag", t().content.tag, { value: tag }),
    select("reason", words.reason, { "": t().common.any, ...words.reasons }, reason),
    h("button.button", icon("search"), words.filter),
  );
}
