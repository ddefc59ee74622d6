// Form controls.

import { h } from "../lib/dom.js";
import { toInput, zoneName } from "../lib/time.js";
import { t } from "../words/index.js";

/** @typedef {import("../lib/dom.js").Props} Props */

/**
 * An input, or with `rows` a text area.
 * @param {string} name @param {string} label @param {Props} [props] Also takes a `hint`.
 */
export function field(name, label, { hint, ...props } = {}) {
  const plain = { spellcheck: "false", autocapitalize: "off" };
  return labelled(name, label, hint, props.rows ? "textarea" : "input", { ...plain, ...props });
}

/** @param {string} name @param {string} label @param {string | null} [time] @param {Props} [props] */
export function timeField(name, label, time, props = {}) {
  const value = toInput(Date.parse(time ?? ""));
  const range = { min: "1970-01-01T00:00", max: "9998-12-31T23:59", step: 1 };
  const hint = t().shell.zone(zoneName());
  return field(name, label, { type: "datetime-local", value, hint, ...range, ...props });
}

/** The name of a new topic, group or schedule. @param {string} label */
export function nameField(label, name = "name") {
  const pattern = "(?!\\.+$)[A-Za-z0-9._\\-]{1,200}";
  return field(name, label, { required: true, pattern, hint: t().common.nameRule });
}

/** Guards a deletion. @param {string} name */
export function repeatNameField(name) {
  const pattern = name.replaceAll(".", "\\.");
  return field("repeated", t().common.typeName(name), { required: true, pattern });
}

/**
 * @param {string} name @param {string} label @param {Record<string, string>} options
 * @param {string} [value]
 */
export function select(name, label, options, value = Object.keys(options)[0]) {
  const choices = Object.entries(options).map(([value, text]) => h("option", { value }, text));
  return labelled(name, label, undefined, "select", { value }, choices);
}

/** @param {string} name @param {string} label @param {boolean} checked */
export function checkbox(name, label, checked) {
  return h("label.check", h("input", { type: "checkbox", name, checked }), label);
}

/**
 * A few choices side by side.
 * @param {string} name @param {string} label @param {Record<string, string>} options
 * @param {string} [chosen] @param {(value: string) => void} [choose]
 */
export function segments(name, label, options, chosen = Object.keys(options)[0], choose) {
  const choices = Object.entries(options).map(([value, text]) => {
    const onchange = () => choose?.(value);
    const props = { type: "radio", name, value, checked: value === chosen, onchange };
    return h("label", h("input", props), h("span", text));
  });
  return h("fieldset.segments", h("legend", label), h("div", choices));
}

/** Fields side by side. @param {import("../lib/dom.js").Children} fields */
export function row(...fields) {
  return h("div.field-row", fields);
}

/** Fields that are seldom needed. @param {string} title @param {import("../lib/dom.js").Children} fields */
export function folded(title, ...fields) {
  return h("details", h("summary", title), h("div.fields", fields));
}

/** @param {HTMLFormElement} form */
export function valuesOf(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}

/** @param {(values: Record<string, string>, form: HTMLFormElement) => unknown} handle */
export function onSubmit(handle) {
  return (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.currentTarget);
    handle(valuesOf(form), form);
  };
}

/** An empty field leaves a setting to the server's default. @param {string | undefined} value */
export function textOf(value) {
  return value || undefined;
}

/** Nobody means the spaces around a key, tag or tenant. @param {string | undefined} value */
export function labelOf(value) {
  return textOf(value?.trim());
}

/** @param {string | undefined} value */
export function numberOf(value) {
  return value ? Number(value) : undefined;
}

/**
 * @param {string} name @param {string} label @param {string | undefined} hint @param {string} tag
 * @param {Props} props @param {import("../lib/dom.js").Child} [content]
 */
function labelled(name, label, hint, tag, props, content) {
  const hintId = hint && `hint-${name}`;
  const control = h(
    tag,
    { name, "aria-label": label, "aria-describedby": hintId, ...props },
    content,
  );
  return h(
    "div.field",
    { key: name },
    h("label", h("span", label), control),
    hint && h("small", { id: hintId }, hint),
  );
}
