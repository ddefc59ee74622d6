// Takes pictures of the demo: every page in light, dark, Chinese and on a phone.
// Usage: node tools/screenshots.js FOLDER [SECONDS_OF_TRAFFIC]

import { setTimeout } from "node:timers/promises";
import { launch, runLaterq, settled } from "./browser.js";

const DESKTOP = { viewport: { width: 1280, height: 800 }, locale: "en-US" };
/** @type {Record<string, import("playwright-core").BrowserContextOptions>} */
const LOOKS = {
  light: DESKTOP,
  dark: { ...DESKTOP, colorScheme: "dark" },
  chinese: { ...DESKTOP, locale: "zh-CN" },
  phone: { viewport: { width: 390, height: 800 }, isMobile: true, hasTouch: true },
};

const [folder, seconds = "60"] = process.argv.slice(2);
if (!folder) throw new Error("Usage: node tools/screenshots.js FOLDER [SECONDS_OF_TRAFFIC]");
const demo = await runLaterq(["demo"]);
const browser = await launch();
try {
  const dead = await fetch(`${demo.url}/v1/topics/orders/groups/restock/dead?key=A-1001`);
  const places = {
    overview: "",
    topic: "topics/notifications",
    messages: "topics/orders/messages",
    message: `topics/orders/messages/${(await dead.json()).messages[0].id}`,
    group: "topics/orders/groups/restock",
    schedules: "topics/orders/schedules",
    find: "find?q=A-1002",
  };
  await setTimeout(1000 * Number(seconds));
  for (const [look, options] of Object.entries(LOOKS)) {
    const context = await browser.newContext(options);
    for (const [name, place] of Object.entries(places)) {
      const page = await context.newPage();
      await page.goto(`${demo.url}/#/${place}`, { waitUntil: "networkidle" });
      await settled(page);
      await page.screenshot({ path: `${folder}/${name}-${look}.png`, fullPage: true });
      await page.close();
    }
  }
} finally {
  await browser.close();
  await demo.stop();
}
