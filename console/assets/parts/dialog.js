// Actions: asking first, carrying them out, and reporting what happened.

import { noteChange, refresh, reload } from "../app/live.js";
import { codeOf, Failure } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { go } from "../lib/links.js";
import { t } from "../words/index.js";
import { onSubmit, valuesOf } from "./fields.js";
import { toast } from "./toast.js";
import { button, explain, failureView, warningView } from "./widgets.js";

/** @typedef {import("../lib/dom.js").Child} Child */
/** @typedef {Record<string, string>} Values */
/** @typedef {{ change?: import("../app/live.js").Change, thenOpen?: string, thenAsk?: Dialog }} Sequel */
/** @typedef {import("./toast.js").Report & Sequel} Outcome */

/**
 * @typedef {object} Dialog
 * @property {string} title
 * @property {string} [text]
 * @property {(values: Values) => Child} [fields]
 * @property {(values: Values) => Child[]} [warnings] What these values would skip, remove or deliver.
 * @property {string} [verb] Without one, there is nothing to confirm.
 * @property {(values: Values, initial: Values) => Promise<Outcome>} [submit]
 * @property {boolean} [isDestructive]
 * @property {boolean} [isKept] It shows what cannot be had again, so only its verb closes it.
 * @property {(values: Values) => boolean} [addsUp] Doing it twice does more than doing it once.
 */

/** Stops a `submit` before it changes anything, to say what the viewer did not know. */
export class Caution extends Failure {
  /** @param {string} text @param {Child} [details] */
  constructor(text, details) {
    super("caution", text);
    this.details = details;
  }
}

/** @param {Dialog} dialog */
export function ask(dialog) {
  open = { dialog, values: {}, initial: {}, isBusy: false };
  redraw();
  return open;
}

/**
 * Asks about many messages, once they are counted.
 * @param {string} title @param {() => Promise<Dialog | false>} count Gives `false` for none.
 */
export async function askAfterCount(title, count) {
  const state = ask({ title, text: t().bulk.counting });
  try {
    state.dialog = (await count()) || { title, text: t().bulk.none };
  } catch (error) {
    [state.dialog, state.error] = [{ title }, error];
  }
  redraw();
}

/**
 * Carries out an action that needs no question, unless it is under way already.
 * @param {string} name Tells it from other actions. @param {() => Promise<Outcome>} action
 */
export async function act(name, action) {
  if (underWay.has(name)) return;
  underWay.add(name);
  await action().then(conclude).catch(toastFailure);
  underWay.delete(name);
}

/** Closes the dialog, unless it is to be kept. */
export function dismissDialog() {
  if (!open?.dialog.isKept) closeDialog();
}

export function closeDialog() {
  // The browser gives the focus back only if the dialog is closed before it is removed.
  document.querySelector("dialog")?.close();
  open = undefined;
  redraw();
}

export function dialogView() {
  const state = open;
  if (!state) return null;
  const { title, text, fields, warnings, verb, isDestructive, isKept } = state.dialog;
  const oninput = (/** @type {{ currentTarget: HTMLFormElement }} */ event) => {
    state.values = valuesOf(event.currentTarget);
  };
  const onclose = (/** @type {{ target: HTMLDialogElement }} */ { target }) => {
    if (open !== state) return;
    // A page cannot refuse every Escape.
    if (isKept) target.showModal();
    else open = undefined;
  };
  const look = { class: isDestructive ? "danger" : "primary", "aria-disabled": `${state.isBusy}` };
  return h(
    "dialog",
    { key: state, "aria-labelledby": "dialog-title", onclose, mounted: show },
    h(
      "form",
      { onsubmit: onSubmit((values) => submit(state, values)), oninput, autocomplete: "off" },
      h("h2", { id: "dialog-title", "aria-live": "polite" }, title),
      h("div.dialog-body", text && h("p.muted", text), fields?.(state.values)),
      h(
        "div.dialog-notices",
        Boolean(state.error) && errorView(state),
        warnings?.(state.values).map((warning) => warning && warningView(warning)),
      ),
      h(
        "div.dialog-end.actions",
        !isKept && button(t().common.back, closeDialog),
        verb && !state.isSpent && h("button.button", look, verb),
      ),
    ),
  );
}

/**
 * @typedef {object} State
 * @property {Dialog} dialog
 * @property {Values} values
 * @property {Values} initial
 * @property {boolean} isBusy
 * @property {boolean} [isSpent] It may have been done, and must not be done again.
 * @property {unknown} [error]
 */

/** @type {State | undefined} */
let open;
/** @type {Set<string>} */
const underWay = new Set();

/** @param {HTMLDialogElement} element */
function show(element) {
  const form = element.querySelector("form");
  if (!open || !form) return;
  open.initial = open.values = valuesOf(form);
  element.showModal();
  redraw();
}

/** @param {State} state */
function errorView({ error, isSpent }) {
  if (error instanceof Caution) return warningView(h("strong", error.message), error.details);
  const { unsure, lookFirst } = t().trouble;
  return failureView(error, isSpent ? lookFirst : isUnsure(error) ? unsure : "");
}

/** @param {unknown} error */
function isUnsure(error) {
  return ["away", "unavailable"].includes(codeOf(error) ?? "");
}

/** @param {State} state @param {Values} values */
async function submit(state, values) {
  const { dialog } = state;
  if (state.isBusy || state.isSpent || !dialog.submit) return;
  [state.isBusy, state.error] = [true, undefined];
  try {
    const outcome = await dialog.submit(values, state.initial);
    if (open === state) closeDialog();
    await conclude(outcome);
  } catch (error) {
    [state.isBusy, state.error] = [false, error];
    state.isSpent = isUnsure(error) && dialog.addsUp?.(values);
    if (state.isSpent) refresh();
    if (open !== state) toastFailure(error);
  }
  redraw();
}

/** @param {unknown} error */
function toastFailure(error) {
  const { title, detail } = explain(error);
  toast({ text: [title, detail].filter(Boolean).join(" — "), isWarning: true });
}

/** @param {Outcome} outcome */
async function conclude(outcome) {
  toast(outcome);
  if (outcome.thenAsk) ask(outcome.thenAsk);
  noteChange(outcome.change);
  if (outcome.thenOpen) go(outcome.thenOpen);
  else await reload();
}

addEventListener("beforeunload", (event) => open?.dialog.isKept && event.preventDefault());
