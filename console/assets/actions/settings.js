// Forms of settings, which others may change while they are open.

import { codeOf, exchange, Failure } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { excerpt } from "../lib/format.js";
import { stringify } from "../lib/json.js";
import { ask, Caution } from "../parts/dialog.js";
import { t } from "../words/index.js";

/** @typedef {import("../parts/dialog.js").Values} Values */
/** @typedef {Record<string, any>} Settings */

/**
 * @template Stored
 * @typedef {object} Form
 * @property {string} newTitle
 * @property {string} [text]
 * @property {(name: string) => string} path
 * @property {Record<string, string>} labels Of the settings, by names such as `webhook.url`.
 * @property {(values: Values) => import("../lib/dom.js").Child} fields
 * @property {(values: Values, stored?: Stored) => import("../lib/dom.js").Child[]} [warnings]
 * @property {(values: Values) => Settings} read
 * @property {(stored: Stored) => Settings} [asRequest] If a reply cannot be sent back as it is.
 * @property {(saved: Stored) => import("../parts/dialog.js").Sequel} [sequel]
 */

/**
 * Saves only what the viewer changed. All else stays as the server has it by then, to the byte,
 * though a field cannot hold every text exactly.
 * @template {{ name: string }} Stored
 * @param {Stored | undefined} opened Without it, something new is made. @param {Form<Stored>} form
 */
export function editSettings(opened, form) {
  let seen = opened;

  /** @param {Stored} known @param {Values} values @param {Values} initial */
  async function save(known, values, initial) {
    const path = form.path(known.name);
    const { reply: latest, etag } = await exchange("GET", path).catch((error) => {
      throw codeOf(error) === "not_found" ? new Caution(t().editing.deleted(known.name)) : error;
    });
    const present = form.asRequest?.(latest) ?? latest;
    const settings = merge(form.read(initial), form.read(values), present);
    const theirs = Object.keys(form.labels).filter((name) => differ(name, known, latest));
    seen = latest;
    const headers = { "if-match": etag ?? "*" };
    if (theirs.length === 0) return exchange("PUT", path, settings, { headers });
    const lines = theirs.map((name) =>
      h(
        "li",
        t().editing.change(form.labels[name], shown(at(name, known)), shown(at(name, latest))),
        differ(name, present, settings) && h("strong", " ", t().editing.yoursWins),
      ),
    );
    throw new Caution(t().editing.changed, [h("ul", lines), h("p", t().editing.saveAgain)]);
  }

  /** @param {Values} values */
  function create(values) {
    const headers = { "if-none-match": "*" };
    return exchange("PUT", form.path(values.name), form.read(values), { headers }).catch(
      (error) => {
        throw codeOf(error) === "stale"
          ? new Failure("invalid_request", t().common.nameTaken)
          : error;
      },
    );
  }

  ask({
    title: opened ? t().common.settingsOf(opened.name) : form.newTitle,
    text: form.text,
    verb: opened ? t().common.save : t().common.create,
    fields: form.fields,
    warnings: (values) => form.warnings?.(values, seen) ?? [],
    async submit(values, initial) {
      const { reply } = await (seen ? save(seen, values, initial) : create(values));
      return { text: t().common.saved, ...form.sequel?.(reply) };
    },
  });
}

/** The settings whose own fields are changed one by one. */
const NESTED = ["webhook", "message"];

/**
 * Makes to `present` the changes that lead from `before` to `after`.
 * @param {Settings} before @param {Settings} after @param {Settings} present
 */
function merge(before, after, present) {
  const merged = { ...present };
  for (const name of Object.keys({ ...before, ...after })) {
    if (!differ(name, before, after)) continue;
    const isNested = NESTED.includes(name) && after[name] && present[name];
    merged[name] = isNested ? merge(before[name] ?? {}, after[name], present[name]) : after[name];
  }
  return merged;
}

/** @param {string} name @param {Settings} one @param {Settings} other */
function differ(name, one, other) {
  return stringify(at(name, one)) !== stringify(at(name, other));
}

/** @param {string} name @param {Settings} settings @returns {unknown} */
function at(name, settings) {
  return name.split(".").reduce((outer, inner) => outer?.[inner], settings) ?? null;
}

/** @param {unknown} value */
function shown(value) {
  if (typeof value === "boolean") return value ? t().editing.on : t().editing.off;
  if (Array.isArray(value)) return excerpt(value.join(", "), 80);
  if (typeof value !== "object") return excerpt(String(value), 80);
  const lines = Object.entries(value ?? {}).map(([name, text]) => `${name}: ${text || "…"}`);
  return excerpt(lines.join(", "), 80) || "—";
}
