// A group's webhook: its fields, and its secret.

import { call, groupPath } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { timeText } from "../lib/time.js";
import { ask, Caution } from "../parts/dialog.js";
import { field, numberOf, row, textOf } from "../parts/fields.js";
import { t } from "../words/index.js";
import { headersField, readHeaders } from "./content.js";

/** Stands for the value of a stored header, which the server shows as empty, and keeps if it is sent so. */
const HIDDEN = "••••••";

/** @param {Webhook | null} [webhook] */
export function webhookFields(webhook) {
  const words = t().webhook;
  return [
    field("url", words.url, { value: webhook?.url, hint: words.urlHint }),
    row(
      field("webhook_timeout", words.timeout, { value: webhook?.timeout, placeholder: "15s" }),
      field("concurrency", words.concurrency, {
        type: "number",
        min: 1,
        value: webhook?.concurrency,
        placeholder: 16,
      }),
    ),
    headersField(words.headers, words.headersHint(HIDDEN), hiddenHeaders(webhook)),
  ];
}

/** @param {Record<string, string>} values @param {Webhook | null} [stored] */
export function readWebhook({ url, webhook_timeout, concurrency, headers }, stored) {
  if (!url.trim()) return null;
  const entries = Object.entries(readHeaders(headers, hiddenHeaders(stored)) ?? {});
  return {
    url: url.trim(),
    timeout: textOf(webhook_timeout),
    concurrency: numberOf(concurrency),
    headers: Object.fromEntries(
      entries.map(([name, value]) => [name, value.trim() === HIDDEN ? "" : value.trim()]),
    ),
  };
}

/** @param {Group} group */
export function rotateSecret({ topic, name }) {
  const words = t().webhook;
  ask({
    title: words.rotateTitle(name),
    text: words.rotateText,
    verb: words.rotate,
    fields: () =>
      field("overlap", words.overlap, { value: "24h", required: true, hint: words.overlapHint }),
    // A second rotation would end the secret that the receiver still has.
    addsUp: () => true,
    async submit({ overlap }) {
      const reply = await call("POST", `${groupPath(topic, name)}/rotate-secret`, { overlap });
      return { text: words.rotated, thenAsk: secretDialog(reply.secret, reply.old_secret_until) };
    },
  });
}

/** @param {string} secret @param {string} [oldUntil] @returns {import("../parts/dialog.js").Dialog} */
export function secretDialog(secret, oldUntil) {
  const words = t().webhook;
  let hasFailed = false;
  return {
    title: words.secretTitle,
    text: words.secretText,
    verb: words.copyAndClose,
    isKept: true,
    fields: () => [
      h("div.command", h("code", { id: "secret" }, secret)),
      oldUntil && h("p", words.oldUntil(timeText(Date.parse(oldUntil), "daySecond"))),
    ],
    async submit() {
      if (await copySecret()) return { text: t().common.copied };
      if (hasFailed) return { text: t().common.saved };
      hasFailed = true;
      throw new Caution(words.copyByHand);
    },
  };
}

/** Without HTTPS, a page may copy only what is selected. Says whether it worked. */
async function copySecret() {
  const code = /** @type {HTMLElement} */ (document.getElementById("secret"));
  try {
    await navigator.clipboard.writeText(code.textContent);
    return true;
  } catch {
    getSelection()?.selectAllChildren(code);
    return document.execCommand("copy");
  }
}

/** @param {Webhook | null} [webhook] */
function hiddenHeaders(webhook) {
  return Object.fromEntries(Object.keys(webhook?.headers ?? {}).map((name) => [name, HIDDEN]));
}
