// The viewer's preferences, and signing out.

import { token } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { CHOICES, prefer, preferences } from "../lib/preferences.js";
import { segments } from "../parts/fields.js";
import { icon } from "../parts/icons.js";
import { button } from "../parts/widgets.js";
import { t, word } from "../words/index.js";

export function menu() {
  const { title, signOut } = t().menu;
  return [
    h(
      "button.button.quiet",
      { popovertarget: "menu", "aria-label": title, title },
      icon("sliders"),
    ),
    h(
      "div.menu",
      { id: "menu", popover: "auto" },
      choice("language", { en: "English", "zh-CN": "中文" }),
      choice("theme", t().menu.themes),
      choice("zone", { local: t().menu.localZone, UTC: "UTC" }),
      Boolean(token.get()) && button(signOut, leave, { icon: "leave" }),
    ),
  ];
}

/** @param {import("../lib/preferences.js").Preference} name @param {Record<string, string>} names */
function choice(name, names) {
  const options = Object.fromEntries(CHOICES[name].map((value) => [value, word(names, value)]));
  return segments(name, t().menu[name], options, preferences[name], (value) => prefer(name, value));
}

/** Loading the document anew leaves nothing in memory that the token had read. */
function leave() {
  token.forget();
  location.reload();
}
