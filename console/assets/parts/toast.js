// A short report of what an action did.

import { h, redraw } from "../lib/dom.js";
import { icon } from "./icons.js";

/** @typedef {{ text: string, isWarning?: boolean, link?: { text: string, href: string } }} Report */

/** @param {Report} report */
export function toast(report) {
  shown = report;
  clearTimeout(hideTimer);
  hideTimer = window.setTimeout(hideToast, report.isWarning ? 2 * SHOWN_MS : SHOWN_MS);
  redraw();
}

export function hideToast() {
  shown = undefined;
  redraw();
}

export function toastView() {
  return h(
    "div.toasts",
    { role: "status" },
    shown &&
      h(
        `div.toast.${shown.isWarning ? "retrying" : "done"}`,
        icon(shown.isWarning ? "alert" : "check"),
        h("span", shown.text),
        shown.link && h("a", { href: shown.link.href, onclick: hideToast }, shown.link.text),
      ),
  );
}

const SHOWN_MS = 7000;
/** @type {Report | undefined} */
let shown;
let hideTimer = 0;
