// Actions: asking first, carrying them out, and reporting what happened.

import { refresh } from "../app/live.js";
import { codeOf } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { go } from "../lib/links.js";
import { t } from "../words/index.js";
import { onSubmit, valuesOf } from "./fields.js";
import { toast } from "./toast.js";
import { button, explain, failureView } from "./widgets.js";

/** @typedef {Record<string, string>} Values */
/** @typedef {import("./toast.js").Report & { thenOpen?: string, thenAsk?: Dialog }} Outcome */

/**
 * @typedef {object} Dialog
 * @property {string} title
 * @property {string} [text]
 * @property {(values: Values) => import("../lib/dom.js").Child} [fields]
 * @property {string} verb
 * @property {boolean} [isDestructive]
 * @property {(values: Values, untouched: (name: string) => boolean) => Promise<Outcome>} submit
 *   A field cannot hold every text exactly, so what is `untouched` should keep its stored value.
 */

/** @param {Dialog} dialog */
export function ask(dialog) {
  open = { dialog, values: {}, initial: {}, isBusy: false };
  redraw();
}

/** Carries out an action that needs no question. @param {() => Promise<Outcome>} action */
export async function act(action) {
  try {
    await conclude(await action());
  } catch (error) {
    const { title, detail } = explain(error);
    toast({ text: [title, detail].filter(Boolean).join(" — "), isWarning: true });
  }
}

export function closeDialog() {
  // The browser gives the focus back only if the dialog is closed before it is removed.
  document.querySelector("dialog")?.close();
  open = undefined;
}

export function dialogView() {
  const state = open;
  if (!state) return null;
  const { title, text, fields, verb, isDestructive } = state.dialog;
  const oninput = (/** @type {{ currentTarget: HTMLFormElement }} */ event) => {
    state.values = valuesOf(event.currentTarget);
  };
  const onclose = () => {
    if (open === state) open = undefined;
  };
  const isUnsure = ["away", "unavailable"].includes(codeOf(state.error) ?? "");
  const look = { class: isDestructive ? "danger" : "primary", "aria-disabled": `${state.isBusy}` };
  const confirm = h("button.button", look, verb);
  return h(
    "dialog",
    { key: state, "aria-labelledby": "dialog-title", onclose, mounted: show },
    h(
      "form",
      { onsubmit: onSubmit((values) => submit(state, values)), oninput, autocomplete: "off" },
      h("h2", { id: "dialog-title" }, title),
      h("div.dialog-body", text && h("p.muted", text), fields?.(state.values)),
      h(
        "div.dialog-end",
        Boolean(state.error) && failureView(state.error, isUnsure ? t().trouble.unsure : ""),
        h("div.actions", button(t().common.back, closeDialog), confirm),
      ),
    ),
  );
}

/** @typedef {{ dialog: Dialog, values: Values, initial: Values, isBusy: boolean, error?: unknown }} State */

/** @type {State | undefined} */
let open;

/** @param {HTMLDialogElement} element */
function show(element) {
  const form = element.querySelector("form");
  if (!open || !form) return;
  open.initial = open.values = valuesOf(form);
  element.showModal();
}

/** @param {State} state @param {Values} values */
async function submit(state, values) {
  if (state.isBusy) return;
  [state.isBusy, state.error] = [true, undefined];
  try {
    const untouched = (/** @type {string} */ name) => values[name] === state.initial[name];
    const outcome = await state.dialog.submit(values, untouched);
    if (open === state) closeDialog();
    await conclude(outcome);
  } catch (error) {
    [state.isBusy, state.error] = [false, error];
    if (open !== state) await act(() => Promise.reject(error));
  }
  redraw();
}

/** @param {Outcome} outcome */
async function conclude(outcome) {
  toast(outcome);
  if (outcome.thenAsk) ask(outcome.thenAsk);
  if (outcome.thenOpen) go(outcome.thenOpen);
  else await refresh();
}
