// The small pieces that pages are made of. A `tone` is the class of a state, which gives a colour.

import { codeOf } from "../lib/api.js";
import { drawnOnce, h } from "../lib/dom.js";
import { excerpt, number, spelled, visible } from "../lib/format.js";
import { preferences } from "../lib/preferences.js";
import { relative, timeText } from "../lib/time.js";
import { t, word } from "../words/index.js";
import { icon } from "./icons.js";
import { toast } from "./toast.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {import("./icons.js").Icon} Icon */

/**
 * @param {string} label @param {() => unknown} onclick
 * @param {{ icon?: Icon, kind?: "primary" | "risky" }} [look]
 */
export function button(label, onclick, look = {}) {
  const props = { type: "button", onclick, class: look.kind };
  return h("button.button", props, look.icon && icon(look.icon), label);
}

/** @param {Icon} name @param {string} label @param {() => unknown} onclick */
export function iconButton(name, label, onclick) {
  const props = { type: "button", onclick, title: label, "aria-label": label };
  return h("button.button.quiet", props, icon(name));
}

/** Browsers offer the clipboard only on HTTPS and on loopback. @param {() => string} text */
export function copyButton(text, label = t().common.copy) {
  const copy = async () => {
    await navigator.clipboard.writeText(text());
    toast({ text: t().common.copied });
  };
  return isSecureContext && iconButton("copy", label, copy);
}

/** @param {string} kind @param {Child} title @param {Child} beside @param {Child} [actions] */
export function heading(kind, title, beside, actions) {
  return h(
    "div.heading",
    h("div", h("p.kind", kind), h("div.title", h("h1", title), beside)),
    h("div.actions", actions),
  );
}

/** @param {{ title: Child, note?: Child, tools?: Child }} head @param {Child[]} content */
export function card({ title, note, tools }, ...content) {
  return h(
    "section.card",
    h(
      "div.card-head",
      h("div", h("h2", title), note && h("p.muted", note)),
      h("div.actions", tools),
    ),
    content,
  );
}

/** @param {string} tone @param {string} text */
export function pill(tone, text) {
  return h("span.pill", { class: tone }, h("i.dot"), text);
}

/** @param {string | null | undefined} tag */
export function tagView(tag) {
  return tag && h("bdi.tag", excerpt(spelled(tag)));
}

/** A key, tag or tenant in full. @param {string | null | undefined} text */
export function labelView(text) {
  return text && h("bdi", spelled(text));
}

/** A count that has its colour only when there is something to see. @param {number} value */
export function count(value, tone = "") {
  return h("span.count", { class: value ? tone : "zero" }, number(value));
}

/** A bar that is filled to `share`, from 0 to 1. @param {number} share @param {string} tone */
export function meter(share, tone) {
  return h("div.meter", { class: tone }, h("div", { style: { width: `${100 * share}%` } }));
}

/** A time, with how far it is from now. @param {string} time */
export function moment(time) {
  const at = Date.parse(time);
  const props = { datetime: time, title: time };
  return h("time.moment", props, h("span", timeText(at, "daySecond")), h("small", relative(at)));
}

/** @param {[label: Child, value: Child][]} rows */
export function facts(rows) {
  return h(
    "dl.facts",
    rows.map(([label, value]) => h("div", h("dt", label), h("dd", value || h("span.zero", "—")))),
  );
}

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} label
 * @property {Child} [head]
 * @property {string} [kind] On a phone a row becomes a card, in which "lead", "text" and "wide" take a line each.
 * @property {(row: Row) => Child} cell
 * @property {boolean} [isFixed] Its cells depend on their rows alone. A long list draws them once.
 */

/**
 * @template {object} Row
 * @param {Row[]} rows @param {(Column<Row> | false)[]} columns
 */
export function table(rows, columns) {
  const shown = columns.filter((column) => column !== false);
  const heads = shown.map(({ label, head, kind }) =>
    h("th", { class: kind }, head ?? h("span", label)),
  );
  const cells = (/** @type {Row} */ row) =>
    shown.map(({ label, kind, cell, isFixed }) => {
      const draw = () => h("td", { class: kind, "data-label": label }, cell(row));
      return isFixed ? drawnOnce(row, label + preferences.language, draw) : draw();
    });
  return h(
    "table",
    h("thead", h("tr", heads)),
    h(
      "tbody",
      rows.map((row) => h("tr", cells(row))),
    ),
  );
}

/** @param {string} title @param {string} text @param {string} [command] What a newcomer can try. */
export function empty(title, text, command) {
  const isDefaultServer = location.origin === "http://127.0.0.1:7460";
  const url = location.origin + location.pathname.replace(/\/$/, "");
  const line = isDefaultServer ? `${command}` : `${command} --url ${url}`;
  return h(
    "div.empty",
    icon("inbox"),
    h("h3", title),
    h("p", text),
    command &&
      h(
        "div.command",
        h("code", line),
        copyButton(() => line),
      ),
  );
}

/** @param {Child[]} content */
export function warningView(...content) {
  return h("div.notice.retrying", { role: "alert" }, icon("alert"), h("div", content));
}

/** @param {unknown} error @param {string} [consequence] */
export function failureView(error, consequence) {
  const { title, detail } = explain(error);
  return h(
    "div.notice.dead",
    { role: "alert" },
    icon("alert"),
    h("div", h("strong", title), consequence && h("p", consequence), detail && h("p.mono", detail)),
  );
}

/** The title is in the viewer's language; the detail is the server's. @param {unknown} error */
export function explain(error) {
  const title = word(t().trouble.titles, codeOf(error) ?? "unexpected");
  return { title, detail: visible(error instanceof Error ? error.message : String(error)) };
}
