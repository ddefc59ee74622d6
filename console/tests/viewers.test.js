// Languages, themes, phones, the keyboard and assistive technology.

import assert from "node:assert/strict";
import axe from "axe-core";
import { scenario } from "./support.js";

/** @typedef {import("./support.js").World} World */

/**
 * Shows every page, and every dialog on it, to `look`.
 * @param {World} w @param {(place: string) => Promise<void>} look
 * @param {{ topic: string, text: string, hasDialogs?: boolean }} sample
 */
async function tour(w, look, { topic, text, hasDialogs = true }) {
  const [base, content] = [
    `topics/${topic}`,
    {
      key: text,
      order_key: text,
      tag: text.slice(0, 40),
      tenant: text.slice(0, 40),
      priority: 3,
      body: text,
    },
  ];
  await w.open("");
  await look("no topics");
  const [due, scheduled] = await w.publish(
    [
      { ...content, headers: { [text]: text } },
      { ...content, delay: "1h" },
    ],
    topic,
  );
  const group = `${base}/groups/${topic}`;
  const [{ receipt }] = (await w.api("POST", `${group}/receive`)).messages;
  await w.api("POST", `${group}/nack`, { receipts: [receipt], dead: true, error: text });
  await w.publish(content, topic);
  await w.api("PUT", `${base}/schedules/${topic}`, { every: "1d", message: content });
  const messages = [`?tenant=${content.tenant}`, `/${due.id}`, `/${scheduled.id}`].map(
    (id) => `${base}/messages${id}`,
  );
  const seen = new Set();
  for (const place of [
    base,
    ...messages,
    group,
    `${base}/schedules`,
    `find?q=${encodeURIComponent(text)}`,
    "nothing",
    "",
  ]) {
    await w.open(place);
    await look(place);
    const openers = w.page.locator(
      ".heading button, .toolbar button, .card-head button:is(.primary, .risky)",
    );
    for (const opener of hasDialogs ? await openers.all() : []) {
      const name = await opener.evaluate((it) => it.ariaLabel ?? it.textContent);
      const key = `${name}${place === group}`;
      if (seen.has(key)) continue;
      seen.add(key);
      await opener.click();
      await w.dialog.locator(".primary, .danger").waitFor();
      await w.dialog.evaluate((it) => {
        for (const details of it.querySelectorAll("details")) details.open = true;
      });
      await look(`${place}: ${name}`);
      await w.page.keyboard.press("Escape");
      await w.dialog.waitFor({ state: "detached" });
    }
  }
}

/** @param {World} w @param {string} place */
async function assertAccessible(w, place) {
  if (!(await w.page.evaluate(() => "axe" in window))) await w.page.evaluate(axe.source);
  const found = await w.page.evaluate(async () => {
    const options = { runOnly: ["wcag2a", "wcag2aa", "wcag21aa"], preload: false };
    /** @type {axe.AxeResults} */
    const { violations } = await Reflect.get(window, "axe").run(options);
    return violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
  });
  assert.deepEqual(found, [], place);
}

scenario(
  "a Chinese browser gets no English",
  async (w) => {
    const names =
      /laterq|English|UTC|API|ID|JSON|Base64|POST|Unix|Spring|Quartz|MON-FRI|[Ww]ebhook(_hosts)?|cron|ms|dedup_id|\b0\w{20,}/g;
    const look = async (/** @type {string} */ place) => {
      const text = await w.page.evaluate(() => {
        const elements = [...document.querySelectorAll("#app *:not(code, .trouble .mono)")];
        const texts = elements.flatMap((it) => [...it.childNodes].map((node) => node.nodeValue));
        const labels = elements.flatMap((it) => [it.ariaLabel, it.getAttribute("placeholder")]);
        return [document.title, ...texts, ...labels].join(" ");
      });
      assert.equal(text.replace(names, "").match(/[A-Za-z]{2,}/g), null, place);
    };
    await tour(w, look, { topic: "1", text: "订单" });
    assert.equal(await w.page.locator("html").getAttribute("lang"), "zh-CN");
  },
  { browser: { locale: "zh-CN" } },
);

scenario("the language and the theme can be chosen, and are remembered", async (w) => {
  const background = () => w.page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await w.open("");
  const light = await background();
  await w.page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await w.press("Preferences");
  await w.page.getByLabel("Light").check();
  await w.page.getByLabel("中文").check();
  await w.sees("还没有主题");
  await w.page.reload();
  await w.sees("还没有主题");
  assert.equal(await background(), light);
});

scenario(
  "on a phone nothing sticks out, however long the names",
  async (w) => {
    const look = async (/** @type {string} */ place) => {
      const widths = await w.page.evaluate(() =>
        [...document.querySelectorAll("html, dialog, .dialog-body")].map((it) => it.scrollWidth),
      );
      assert.ok(Math.max(...widths) <= 360, `${place}: ${widths}`);
    };
    await tour(w, look, { topic: "W".repeat(200), text: "W".repeat(500) });
  },
  { browser: { viewport: { width: 360, height: 740 }, hasTouch: true } },
);

scenario(
  "on a phone a bar opens at a tap near it, and a dialog's buttons cover no field",
  async (w) => {
    await w.publish([{ key: "B-1", due_at: "2027-03-01T22:05:00Z" }, { delay: "1h" }]);
    await w.open("topics/orders");
    const chart = w.page.getByRole("slider", { name: "Forecast" });
    const box = await chart.boundingBox();
    assert.ok(box);
    await chart.tap({ position: { x: box.width / 2 + 12, y: 100 } });
    await w.lists(["B-1"]);

    await w.press("Send message");
    await w.dialog.getByText("More options").click();
    for (const control of await w.dialog.locator(".field :is(input, select, textarea)").all()) {
      await control.focus();
      const isInSight = await control.evaluate((it) => {
        const { left, top, height } = it.getBoundingClientRect();
        return document.elementFromPoint(left + 20, top + Math.min(height / 2, 20)) === it;
      });
      assert.ok(isInSight, `${await control.getAttribute("name")}`);
    }
  },
  { browser: { viewport: { width: 360, height: 640 }, hasTouch: true } },
);

for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
  scenario(
    `axe finds no fault against WCAG AA in the ${colorScheme} theme`,
    (w) =>
      tour(w, (place) => assertAccessible(w, place), {
        topic: "orders",
        text: "A-1001",
        hasDialogs: colorScheme === "light",
      }),
    { browser: { colorScheme } },
  );
}

scenario("the keyboard reads a chart and cancels a message, and keeps its place", async (w) => {
  const { keyboard } = w.page;
  const focused = () =>
    w.page.evaluate(() => document.activeElement?.ariaLabel ?? document.activeElement?.textContent);
  const tabTo = async (/** @type {string} */ name) => {
    for (let presses = 0; (await focused()) !== name; presses += 1) {
      assert.ok(presses < 40, `Tab does not reach ${name}`);
      await keyboard.press("Tab");
    }
  };
  await w.publish([{ key: "A-1001", due_at: "2027-03-01T10:40:00Z" }, { delay: "8h" }]);
  await w.open("topics/orders");
  await tabTo("Forecast");
  await keyboard.press("ArrowRight");
  await keyboard.press("ArrowRight");
  await w.publish({ delay: "9h" });
  await w.counts("scheduled", "3");
  const reading = await w.page.locator(":focus").getAttribute("aria-valuetext");
  assert.equal(reading, "Mar 1, 10:30 – 10:45, Falling due 1");
  await keyboard.press("Enter");
  await w.lists(["A-1001"]);

  await tabTo("Cancel message");
  await keyboard.press("Enter");
  await w.dialog.waitFor();
  assert.equal(await focused(), "Go back");
  await keyboard.press("Escape");
  await w.dialog.waitFor({ state: "detached" });
  assert.equal(await focused(), "Cancel message");
  await keyboard.press("Enter");
  await tabTo("Go back");
  await keyboard.press("Tab");
  await keyboard.press("Enter");
  await w.sees("Cancelled.");
});
