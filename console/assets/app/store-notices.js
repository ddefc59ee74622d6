// What every page says while the store could lose data, or once it has.

import { get } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { timeText } from "../lib/time.js";
import { icon } from "../parts/icons.js";
import { button } from "../parts/widgets.js";
import { t } from "../words/index.js";

const SEEN_LOSS_KEY = "laterq.seenLoss";

/** @type {Readiness | undefined} */
let node;

/** A page that cannot be loaded says so itself. */
export async function loadStoreNotices() {
  node = await get("readyz").catch(() => node);
}

export function storeNotices() {
  const [words, loss, refusal] = [t().store, node?.data_loss, node?.refusal];
  const dismiss = () => {
    localStorage.setItem(SEEN_LOSS_KEY, loss?.noticed_at ?? "");
    redraw();
  };
  return [
    loss &&
      loss.noticed_at !== localStorage.getItem(SEEN_LOSS_KEY) &&
      notice(
        words.lost,
        words.lostText(timeText(Date.parse(loss.noticed_at), "second")),
        loss.detail,
        button(words.dismiss, dismiss),
      ),
    refusal && notice(words.unsafe, words.unsafeText, refusal),
  ];
}

/**
 * @param {string} title @param {string} text @param {string} detail
 * @param {import("../lib/dom.js").Child} [action]
 */
function notice(title, text, detail, action) {
  const words = h("div", h("strong", title), h("p", text), h("p.mono", visible(detail)), action);
  return h("div.notice.dead", { role: "alert" }, icon("alert"), words);
}
