import { token } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { checkbox, field, onSubmit } from "../parts/fields.js";
import { icon } from "../parts/icons.js";
import { t } from "../words/index.js";
import { live } from "./live.js";
import { navigate } from "./navigation.js";

export function signInView() {
  const words = t().signIn;
  const isRefused = isMalformed || (token.get() !== null && live.shown === live.wanted);
  const mounted = (/** @type {HTMLElement} */ input) => input.focus();
  const props = { type: "password", required: true, autocomplete: "current-password", mounted };
  return h(
    "form.card.sign-in",
    { onsubmit: onSubmit(signIn) },
    icon("logo"),
    h("h1", words.title),
    h("p.muted", words.why),
    field("token", words.token, props),
    checkbox("remember", words.remember, false),
    isRefused && h("p.notice.dead", { role: "alert" }, words.refused),
    h("button.button.primary", words.submit),
  );
}

let isMalformed = false;

/** @param {Record<string, string>} values */
function signIn(values) {
  const secret = values.token.trim();
  // No server accepts other characters, and a header cannot carry them all.
  isMalformed = !/^[!-~]+$/.test(secret);
  if (isMalformed) return;
  token.set(secret, Boolean(values.remember));
  navigate();
}
