import { navigate } from "./app/navigation.js";
import { followSlashKey, ignoreSecondClick, shell } from "./app/shell.js";
import { mount } from "./lib/dom.js";

mount(/** @type {HTMLElement} */ (document.getElementById("app")), shell);
addEventListener("hashchange", navigate);
addEventListener("keydown", followSlashKey);
addEventListener("click", ignoreSecondClick, { capture: true });
history.scrollRestoration = "manual";
navigate();
