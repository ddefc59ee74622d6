import { navigate } from "./app/navigation.js";
import { followSlashKey, shell } from "./app/shell.js";
import { mount } from "./lib/dom.js";

mount(/** @type {HTMLElement} */ (document.getElementById("app")), shell);
addEventListener("hashchange", navigate);
addEventListener("keydown", followSlashKey);
navigate();
