import { h } from "../lib/dom.js";

/** @param {keyof typeof PATHS} name */
export function icon(name) {
  const props = { viewBox: "0 0 24 24", "aria-hidden": "true", class: `icon-${name}` };
  return h("svg.icon", props, h("path", { d: PATHS[name] }));
}

/** @typedef {keyof typeof PATHS} Icon */

const RING = "M21 12a9 9 0 1 0-18 0 9 9 0 0 0 18 0";
const PATHS = {
  alert: "M12 4 2.8 20h18.4zM12 10v4.5M12 17.2v.1",
  bolt: "M13 3 5 13.5h6L10.5 21 19 10h-6.2z",
  check: "m5 12.5 4.5 4.5L19 7.5",
  clock: `${RING}M12 7.5V12l3 2`,
  copy: "M9 9h11v11H9zM15 5V4H4v11h1",
  cross: "m6 6 12 12M18 6 6 18",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  edit: "M4 20l1-4.5L16 4.5 19.5 8l-11 11zM13.5 7l3.5 3.5",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 2.5h5L16 13h5",
  leave: "M10 4H5v16h5M15 8l4 4-4 4M19 12H9",
  logo: "M17.3 11a5.7 5.7 0 1 0-11.4 0 5.7 5.7 0 0 0 11.4 0v8.2M11.6 8.4V11l1.9 1.3",
  next: "m9.5 6 6 6-6 6",
  pause: "M8.5 5v14M15.5 5v14",
  play: "M7 4.5v15L19 12z",
  plus: "M12 5v14M5 12h14",
  redo: "M20 12a8 8 0 1 1-2.6-5.9L20 8.5M20 4v4.5h-4.5",
  search: "M17 10.5a6.5 6.5 0 1 0-13 0 6.5 6.5 0 0 0 13 0M15.5 15.5 20 20",
  seek: "M6 5v14M19 5.5v13L9.5 12z",
  send: "M20.5 3.5 3.5 10l7 3.5 3.5 7zM20.5 3.5l-10 10",
  sliders:
    "M4 7.5h8M16.5 7.5H20M4 16.5h3.5M12 16.5h8M16.5 7.5a2.2 2.2 0 1 0 0 .1M12 16.5a2.2 2.2 0 1 0 0 .1",
  trash: "M4.5 7h15M9.5 7V4h5v3M6.5 7l1 13h9l1-13",
};
