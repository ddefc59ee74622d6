// What surrounds every page.

import { codeOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, links } from "../lib/links.js";
import { may } from "../lib/roles.js";
import { timeText, zoneName } from "../lib/time.js";
import { dialogView } from "../parts/dialog.js";
import { onSubmit } from "../parts/fields.js";
import { icon } from "../parts/icons.js";
import { toastView } from "../parts/toast.js";
import { failureView } from "../parts/widgets.js";
import { t } from "../words/index.js";
import { live } from "./live.js";
import { menu } from "./menu.js";
import { signInView } from "./sign-in.js";
import { storeNotices } from "./store-notices.js";
import { troubleView } from "./trouble.js";

/** @typedef {import("./live.js").Visit} Visit */

export function shell() {
  const { shown, wanted } = live;
  const trail = shown && codeOf(shown.error) !== "unauthorized" ? shown.page.trail() : [];
  document.title = [...trail.map(({ text }) => text).reverse(), "laterq"].join(" · ");
  return [
    h("button.skip", { onclick: () => document.querySelector("main")?.focus() }, t().shell.skip),
    h(
      "header.top",
      h(
        "div.top-row",
        h(
          "a.brand",
          { href: links.overview(), "aria-label": "laterq" },
          icon("logo"),
          h("span", "laterq"),
        ),
        trailView(trail),
        may("read") && findBox(),
        shown && pulse(shown),
        menu(),
      ),
      shown !== wanted && h("div.progress"),
    ),
    shown && mainView(shown, shown !== wanted),
    h(
      "footer",
      h("span", t().shell.zone(zoneName())),
      h("a", { href: "docs" }, t().shell.apiReference),
    ),
    dialogView(),
    toastView(),
  ];
}

/** @param {KeyboardEvent} event */
export function followSlashKey(event) {
  const isTyping = event.target instanceof Element && event.target.closest("input, dialog");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || isTyping) return;
  event.preventDefault();
  document.getElementById("find")?.focus();
}

/**
 * By the second click of a double click, the button under the pointer may be that of the next row,
 * or of a dialog that nobody has read.
 * @param {MouseEvent} event
 */
export function ignoreSecondClick(event) {
  if (event.detail < 2 || !(event.target instanceof Element && event.target.closest("button")))
    return;
  event.preventDefault();
  event.stopPropagation();
}

/** After these, what the page showed before would mislead. */
const FINAL_CODES = ["unauthorized", "forbidden", "not_found"];
let isFirstPage = true;

/** @param {Visit} visit @param {boolean} isLeaving */
function mainView({ page, place, error, loadedAt, scrolled }, isLeaving) {
  const mounted = (/** @type {HTMLElement} */ main) => arrive(main, scrolled);
  const props = { key: place, mounted, tabindex: -1, "aria-busy": String(isLeaving) };
  if (codeOf(error) === "unauthorized") return h("main", props, signInView());
  if (loadedAt === undefined || FINAL_CODES.includes(codeOf(error) ?? "")) {
    return h("main", props, storeNotices(), troubleView(error));
  }
  return h(
    "main",
    { ...props, class: error && "stale" },
    storeNotices(),
    Boolean(error) && failureView(error, t().trouble.stale(timeText(loadedAt, "second"))),
    page.view(),
  );
}

/** Does what a browser does for a new document. @param {HTMLElement} main @param {number} scrolled */
function arrive(main, scrolled) {
  if (!isFirstPage) main.focus({ preventScroll: true });
  isFirstPage = false;
  scrollTo(0, scrolled);
}

/** @param {{ text: string, href?: string }[]} trail */
function trailView(trail) {
  const steps = trail.map(({ text, href }) =>
    h("li", href ? h("a", { href }, text) : h("span", { "aria-current": "page" }, text)),
  );
  return h("nav.trail", { "aria-label": t().shell.trail }, h("ol", steps));
}

function findBox() {
  const onsubmit = onSubmit(({ q }, form) => {
    form.reset();
    if (q.trim()) go(links.find(q));
  });
  const label = t().find.box;
  return h(
    "form.find",
    { role: "search", "aria-label": label, onsubmit },
    icon("search"),
    h("input", { id: "find", name: "q", placeholder: label, "aria-label": label }),
    h("kbd", { "aria-hidden": "true" }, "/"),
  );
}

/** @param {Visit} visit */
function pulse({ error }) {
  if (FINAL_CODES.includes(codeOf(error) ?? "")) return null;
  const [tone, text] = error ? ["dead", t().shell.notLive] : ["done", t().shell.live];
  return h(`span.pulse.${tone}`, h("i.dot"), h("span", text));
}
