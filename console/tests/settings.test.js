// Forms of settings: two editors at once, warnings, and a webhook's secrets.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { scenario, serve } from "./support.js";

const GROUP = "topics/orders/groups/billing";
const WITH_WEBHOOKS = {
  config: 'webhook_hosts = ["127.0.0.1"]',
  browser: { permissions: ["clipboard-read", "clipboard-write"] },
};

/** @param {import("./support.js").World} w */
async function receiver(w) {
  /** @type {(headers: import("node:http").IncomingHttpHeaders) => void} */
  let report = () => {};
  const url = await serve((request, response) => response.end(() => report(request.headers)));
  /** Has a message sent there, and gives its headers and which of the `secrets` signed it. @param {string[]} secrets */
  async function deliver(...secrets) {
    const arrival = new Promise((resolve) => {
      report = resolve;
    });
    await w.publish({ body: "hello" });
    const headers = await arrival;
    const signed = `${headers["webhook-id"]}.${headers["webhook-timestamp"]}.hello`;
    const signs = secrets.map((secret) => {
      const key = Buffer.from(secret.replace("whsec_", ""), "base64");
      return headers["webhook-signature"].includes(
        createHmac("sha256", key).update(signed).digest("base64"),
      );
    });
    return { headers, signs };
  }
  return { url, deliver };
}

scenario(
  "saving a group says what another changed meanwhile, and keeps both edits",
  async (w) => {
    const hook = await receiver(w);
    await w.api("PUT", GROUP);
    await w.open(GROUP);
    await w.press("Settings");
    await w.fill({ Lease: "2m", "Rate limit": "50" });
    const theirs = {
      max_attempts: 3,
      rate: 7,
      webhook: { url: hook.url, headers: { "x-key": "k1" } },
    };
    const { secret } = (await w.api("PATCH", GROUP, theirs)).webhook;
    await w.press("Save", w.dialog);
    await w.sees("Max attempts: 8 → 3", w.dialog);
    await w.sees("Rate limit: — → 7 Your value will replace this.", w.dialog);
    assert.equal((await w.api("GET", GROUP)).lease, "30s");
    await w.confirm("Save", "Saved.");
    const { lease, rate, max_attempts } = await w.api("GET", GROUP);
    assert.deepEqual([lease, rate, max_attempts], ["2m", 50, 3]);
    const { headers, signs } = await hook.deliver(secret);
    assert.deepEqual([headers["x-key"], signs], ["k1", [true]]);

    await w.sees(hook.url);
    await w.press("Settings");
    await w.fill({ Lease: "5m" });
    await w.api("DELETE", GROUP);
    await w.press("Save", w.dialog);
    await w.sees("billing has been deleted since you opened this form.", w.dialog);
    assert.equal(await w.dialog.getByLabel("Lease", { exact: true }).inputValue(), "5m");
    assert.deepEqual((await w.api("GET", "topics/orders")).groups, []);
  },
  WITH_WEBHOOKS,
);

scenario(
  "a topic's and a schedule's forms keep another's edit too, even a last-moment one",
  async (w) => {
    const daily = "topics/orders/schedules/daily";
    await w.api("PUT", daily, { every: "1d", message: { body: "old" } });
    await w.open("topics/orders/schedules");
    await w.press("Edit schedule");
    await w.dialog.getByText("More options").click();
    await w.fill({ Tenant: "acme", Priority: "4" });
    await w.dialog.getByLabel("If the last run is unfinished").selectOption("skip");
    await w.api("PATCH", daily, { every: "2h", message: { body: { n: 1 } } });
    await w.press("Save", w.dialog);
    await w.sees("Interval: 24h → 2h", w.dialog);
    await w.confirm("Save", "Saved.");
    const { every, overlap, message } = await w.api("GET", daily);
    assert.deepEqual(
      [every, overlap, message],
      ["2h", "skip", { body: { n: 1 }, tenant: "acme", priority: 4 }],
    );
    await w.sees("Skip this run");

    await w.press("Settings");
    await w.fill({ Retention: "7d" });
    await w.page.route("**/v1/topics/orders", async (route) => {
      if (route.request().method() === "PUT")
        await w.api("PATCH", "topics/orders", { dedup_window: "3h" });
      await route.continue();
    });
    await w.press("Save", w.dialog);
    await w.sees("Someone else has just changed this", w.dialog);
    await w.press("Save", w.dialog);
    await w.sees("Dedup window: 1h → 3h", w.dialog);
    await w.confirm("Save", "Saved.");
    await w.sees("Retention 7d · dedup window 3h");
  },
);

scenario(
  "a form says first what it will skip, remove or deliver at once",
  async (w) => {
    await w.publish({ delay: "1h" });
    await w.api("PUT", GROUP, { webhook: { url: (await receiver(w)).url } });
    /** @type {[string, string, string, Record<string, string>, string, Record<string, string>?][]} */
    const cases = [
      [
        GROUP,
        "Seek",
        "A time",
        { Time: "2027-03-05T09:00" },
        "every scheduled message that falls due before Mar 5, 09:00",
      ],
      [
        GROUP,
        "Settings",
        "Webhook",
        { "Webhook URL": "" },
        "This removes the webhook with its secret",
      ],
      [
        GROUP,
        "Settings",
        "",
        { Tags: "late" },
        "skips messages without one of these tags",
        { Tags: "" },
      ],
      [
        "topics/orders/messages",
        "Settings",
        "",
        { Retention: "90 minutes" },
        "If the retention falls below 24h",
        { Retention: "2d" },
      ],
      [
        "topics/orders/messages",
        "Reschedule",
        "At a time",
        { "Due at": "2027-03-01T09:00" },
        "Delivery starts at once",
        { "Due at": "2027-03-02T09:00" },
      ],
      [
        "topics/orders/messages",
        "Reschedule",
        "",
        { "Move by": "-2h" },
        "Delivery starts at once",
        { "Move by": "-5m" },
      ],
    ];
    for (const [place, opener, choice, risky, warning, harmless] of cases) {
      if (!w.page.url().endsWith(place)) await w.open(place);
      await w.press(opener);
      if (choice)
        await w.dialog.locator("label, summary").filter({ hasText: choice }).first().click();
      await w.fill(risky);
      await w.sees(warning, w.dialog.getByRole("alert"));
      if (harmless) await w.fill(harmless).then(() => w.isCalm());
      await w.press("Go back");
    }
  },
  WITH_WEBHOOKS,
);

scenario("tags are stored as they were meant, and tenants can be limited", async (w) => {
  await w.api("PUT", GROUP, { tags: ["one, whole "] });
  await w.open(GROUP);
  await w.press("Settings");
  await w.dialog.getByText("Tenant and time limits").click();
  await w.fill({
    Tags: "one, whole \na, b \n c，d,\n",
    "Leases per tenant": "2",
    "Rate per tenant": "0.5",
    "Attempt time limit": "10m",
  });
  await w.confirm("Save", "Saved.");
  const { tags, tenant_concurrency, tenant_rate, timeout } = await w.api("GET", GROUP);
  assert.deepEqual(tags, ["one, whole ", "a", "b", "c", "d"]);
  assert.deepEqual([tenant_concurrency, tenant_rate, timeout], [2, 0.5, "10m"]);
  await w.sees("one, whole␣");
  await w.sees("0.5/s");
});

scenario(
  "a webhook's secret stays until it is copied, and its headers outlast edits and a rotation",
  async (w) => {
    const hook = await receiver(w);
    const copied = () => w.page.evaluate(() => navigator.clipboard.readText());
    await w.api("PUT", "topics/orders");
    await w.open("topics/orders");
    await w.press("New group");
    await w.dialog.getByText("Webhook", { exact: true }).click();
    await w.fill({
      Name: "billing",
      "Webhook URL": hook.url,
      "Request headers": "x-key: k1 \nx-old: 1",
    });
    await w.press("Create", w.dialog);
    const first = await w.dialog.getByText(/^whsec_/).innerText();
    await w.sees("No dead letters");
    for (let presses = 0; presses < 3; presses += 1) await w.page.keyboard.press("Escape");
    await w.open(`${GROUP}?key=elsewhere`);
    await w.sees(first, w.dialog);
    await w.confirm("Copy and close", "Copied.");
    assert.equal(await copied(), first);

    await w.press("Settings");
    await w.dialog.getByText("Webhook", { exact: true }).click();
    const lines = await w.dialog.getByLabel("Request headers").inputValue();
    assert.equal(lines, "x-key: ••••••\nx-old: ••••••");
    await w.fill({ "Request headers": "x-key: ••••••\nx-new: 2" });
    await w.confirm("Save", "Saved.");

    await w.press("Rotate secret");
    await w.fill({ "Keep the old secret for": "48h" });
    await w.press("Rotate secret", w.dialog);
    await w.sees("The old secret signs too until Mar 3, 10:", w.dialog);
    const second = await w.dialog.getByText(/^whsec_/).innerText();
    // As on a site without HTTPS.
    await w.page.evaluate(() => Reflect.set(navigator.clipboard, "writeText", undefined));
    await w.confirm("Copy and close", "Copied.");
    assert.equal((await copied()).trim(), second);

    // The sender hears of new settings a moment later.
    let sent = await hook.deliver(first, second);
    while (!sent.signs[1]) sent = await hook.deliver(first, second);
    const { "x-key": kept, "x-old": removed, "x-new": added } = sent.headers;
    assert.deepEqual([kept, removed, added, sent.signs], ["k1", undefined, "2", [true, true]]);
  },
  WITH_WEBHOOKS,
);
