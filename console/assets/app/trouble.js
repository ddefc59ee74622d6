// What stands in the place of a page that cannot be loaded.

import { codeOf } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { links } from "../lib/links.js";
import { icon } from "../parts/icons.js";
import { explain } from "../parts/widgets.js";
import { t } from "../words/index.js";

/** @param {unknown} error */
export function troubleView(error) {
  const { title, detail } = explain(error);
  const advice = new Map(Object.entries(t().trouble.advice)).get(codeOf(error) ?? "");
  return h(
    "section.card.empty.trouble",
    icon("alert"),
    h("h1", title),
    advice && h("p", advice),
    detail && h("p.mono", detail),
    h("a.button", { href: links.overview() }, t().trouble.home),
  );
}
