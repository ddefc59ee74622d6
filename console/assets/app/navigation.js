// Which page an address names.

import { Failure } from "../lib/api.js";
import { isSegment } from "../lib/links.js";
import { findPage } from "../pages/find.js";
import { groupPage } from "../pages/group.js";
import { messagePage } from "../pages/message.js";
import { messagesPage } from "../pages/messages.js";
import { overviewPage } from "../pages/overview.js";
import { schedulesPage } from "../pages/schedules.js";
import { topicPage } from "../pages/topic.js";
import { dismissDialog } from "../parts/dialog.js";
import { visit } from "./live.js";

export function navigate() {
  const [path, ...rest] = location.hash.slice(1).split("?");
  const query = Object.fromEntries(new URLSearchParams(rest.join("?")));
  dismissDialog();
  if (!history.state) history.replaceState(String(Math.random()), "");
  visit(history.state, path, () => pageAt(path.split("/").filter(Boolean), query) ?? NO_PAGE);
}

/** @type {import("./live.js").Page} */
const NO_PAGE = {
  trail: () => [],
  load: () => Promise.reject(new Failure("not_found", "")),
  view: () => null,
};

/** @param {string[]} segments @param {Record<string, string>} query */
function pageAt(segments, query) {
  if (!segments.every(isSegment)) return undefined;
  const [, topic, , name] = segments;
  switch (segments.map((segment, index) => (index % 2 ? "*" : segment)).join("/")) {
    case "":
      return overviewPage();
    case "find":
      return findPage(query.q ?? "");
    case "topics/*":
      return topicPage(topic);
    case "topics/*/messages":
      return messagesPage(topic, query);
    case "topics/*/messages/*":
      return messagePage(topic, name);
    case "topics/*/groups/*":
      return groupPage(topic, name, query);
    case "topics/*/schedules":
      return schedulesPage(topic);
  }
}
