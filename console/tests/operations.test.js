// Topics, groups, dead letters, schedules and the charts.

import assert from "node:assert/strict";
import { scenario } from "./support.js";

const GROUP = "topics/orders/groups/billing";

scenario("the forecast shows tonight's burst, and leads to its messages", async (w) => {
  const burst = ["B-1", "B-2", "B-3"].map((key) => ({ key, due_at: "2027-03-01T20:05:00Z" }));
  await w.publish([...burst, { due_at: "2027-03-01T12:00:00Z" }, { delay: "3d" }]);
  await w.open("topics/orders");
  await w.sees(/4 messages will fall due\. Peak: 3 on Mar 1, 20:00 – 20:15 \(in (10h|9h 5\dm)\)/);
  await w.page.getByLabel("7d").check();
  await w.sees("5 messages will fall due.");
  await w.page.getByLabel("24h").check();
  await w.sees("4 messages will fall due.");
  const chart = w.page.getByRole("slider", { name: "Forecast" });
  const box = await chart.boundingBox();
  assert.ok(box);
  await chart.hover({ position: { x: (box.width * 40.2) / 96, y: 50 } });
  assert.match(await w.page.locator(".tip").innerText(), /20:00 – 20:15\s+Falling due\s+3/);
  await w.page.mouse.down();
  await w.page.mouse.up();
  await w.lists(["B-1", "B-2", "B-3"]);

  await w.publish({ delay: "30m" }, "soon");
  await w.page.reload();
  await w.open("topics/soon");
  assert.ok(await w.page.getByLabel("1h").isChecked());
});

scenario("the forecast's last bar counts all that its list shows", async (w) => {
  await w.api("POST", "clock", { set: "2027-03-01T10:01:00Z" });
  // Each span ends a few minutes into a bar, before these.
  await w.publish([
    { key: "6h", due_at: "2027-03-01T16:04:59Z" },
    { key: "24h", due_at: "2027-03-02T10:14:59Z" },
  ]);
  for (const [span, period] of [
    ["6h", "Mar 1, 16:00 – 16:05"],
    ["24h", "Mar 2, 10:00 – 10:15"],
  ]) {
    await w.open("topics/orders");
    await w.page.getByLabel(span).check();
    await w.sees(span === "6h" ? "1 message will" : "2 messages will");
    const chart = w.page.getByRole("slider", { name: "Forecast" });
    await chart.press("End");
    assert.equal(await chart.getAttribute("aria-valuetext"), `${period}, Falling due 1`);
    await chart.press("Enter");
    await w.lists([span]);
  }
});

scenario("every topic that is listed has its sparkline", async (w) => {
  for (let index = 10; index < 37; index += 1) await w.publish({ delay: "2h" }, `topic-${index}`);
  await w.open("");
  await w.press("Show more");
  await w.until((count) => document.querySelectorAll(".sparkline").length === count, 27);
});

scenario("the overview counts every state, charts the traffic and points at trouble", async (w) => {
  await w.api("PUT", GROUP, { backoff: ["1h"], lease: "1h" });
  /** @type {[number, string, object][]} */
  const batches = [
    [1, "nack", { dead: true }],
    [2, "nack", {}],
    [3, "extend", {}],
  ];
  for (const [count, how, fields] of batches) {
    await w.publish(Array(count).fill({}));
    await w.consume("billing", how, fields);
  }
  await w.publish([...Array(4).fill({}), ...Array(5).fill({ delay: "1d" })]);
  await w.api("POST", "clock", { advance: "2m" });
  await w.open("");
  const counts = { dead: "1", retrying: "2", leased: "3", ready: "4", scheduled: "5" };
  for (const [name, value] of Object.entries(counts)) await w.counts(name, value);
  const cells = await w.page.getByRole("row").last().locator(".number").allInnerTexts();
  assert.deepEqual(cells.slice(0, 5), ["5", "4", "3", "2", "1"]);
  await w.sees(/[23]m.* behind/);
  assert.equal(await w.page.getByText("Nothing in the last five minutes").count(), 0);
  await w.page.getByRole("link", { name: /1 dead letter/ }).click();
  await w.sees("Lagging");
});

scenario("a group is created, changed, paused, moved and deleted", async (w) => {
  await w.publish([{}, {}]);
  await w.open("topics/orders");
  await w.press("New group");
  await w.fill({ Name: "billing", "Max attempts": "3", Backoff: "10s, 1m" });
  await w.confirm("Create", "Saved.");
  await w.counts("ready", "2");
  await w.sees("10s → 1m");

  await w.press("Pause");
  await w.confirm("Pause", "Paused.");
  await w.sees("This group is paused.");
  await w.press("Settings");
  await w.fill({ Lease: "2m", "Rate limit": "0.5" });
  await w.confirm("Save", "Saved.");
  const { lease, rate, max_attempts, paused } = await w.api("GET", GROUP);
  assert.deepEqual([lease, rate, max_attempts, paused], ["2m", 0.5, 3, true]);
  await w.press("Resume");
  await w.sees("Active");

  await w.press("Seek");
  await w.dialog.getByLabel("Now").check();
  await w.sees("Everything that is already due is skipped.");
  await w.confirm("Seek", "The group has moved.");
  await w.counts("ready", "0");
  await w.press("Seek");
  await w.dialog.getByLabel("A time").check();
  await w.fill({ Time: "2027-03-01T09:00" });
  await w.confirm("Seek", "The group has moved.");
  await w.counts("ready", "2");

  await w.press("Delete group");
  await w.fill({ "To confirm, type billing": "billing" });
  await w.confirm("Delete group", "billing is deleted.");
  await w.sees("No groups yet");
});

scenario("a topic is created only under a free name, and deleted only by its name", async (w) => {
  await w.api("PUT", "topics/orders", { retention: "7d" });
  await w.open("");
  await w.press("New topic");
  await w.fill({ Name: "orders", Retention: "3h" });
  await w.press("Create", w.dialog);
  await w.sees("This name is taken.");
  assert.equal((await w.api("GET", "topics/orders")).retention, "7d");
  await w.fill({ Name: "shop.eu" });
  await w.confirm("Create", "Saved.");
  await w.sees("Retention 3h");

  await w.press("Delete topic");
  await w.fill({ "To confirm, type shop.eu": "shop-eu" });
  await w.press("Delete topic", w.dialog);
  assert.equal(await w.dialog.locator("input:invalid").count(), 1);
  await w.fill({ "To confirm, type shop.eu": "shop.eu" });
  await w.confirm("Delete topic", "shop.eu is deleted.");
  await w.lists(["orders"]);
});

scenario("dead letters are resolved one by one, by choice and by filter", async (w) => {
  await w.api("PUT", GROUP);
  await w.open(GROUP);
  await w.sees("No dead letters");
  await w.publish([..."abcdefg"].map((key) => ({ key, tag: key < "e" ? "early" : "late" })));
  await w.consume("billing", "nack", { dead: true, error: "card declined" });
  await w.lists([..."abcdefg"]);
  await w.sees("card declined");

  const firstRow = w.page.locator("tr:has(td.choice)").first();
  await w.press("Redrive", firstRow);
  await w.lists([..."bcdefg"]);
  await w.press("Discard", firstRow);
  await w.confirm("Discard", "Discarded 1 dead letter.");
  await w.lists([..."cdefg"]);

  await w.page.getByLabel("Select c", { exact: true }).check();
  await w.page.getByLabel("Select e", { exact: true }).check();
  await w.press("Redrive 2");
  await w.confirm("Redrive", "Redrove 2 dead letters.");
  await w.lists([..."dfg"]);

  await w.fill({ Tag: "late" }, w.page);
  await w.press("Filter");
  await w.lists([..."fg"]);
  await w.press("Discard matching");
  await w.sees("late", w.dialog);
  await w.confirm("Discard", "Discarded 2 dead letters.");
  await w.sees("No dead letter matches");

  await w.open(GROUP);
  await w.press("Redrive all");
  await w.confirm("Redrive", "Redrove 1 dead letter.");
  await w.counts("dead", "0");
  await w.counts("ready", "4");
});

scenario(
  "a schedule shows its next runs in the viewer's zone, and is changed and deleted",
  async (w) => {
    await w.api("PUT", "topics/orders");
    await w.open("topics/orders/schedules");
    await w.sees("laterq schedule set orders");
    await w.press("New schedule");
    await w.fill({
      Name: "report",
      "Cron expression": "0 9 * * *",
      "Time zone": "UTC",
      Body: "sales",
    });
    await w.confirm("Create", "Saved.");
    await w.sees("Next runs, in Asia/Shanghai");
    await w.sees("Sat, Mar 6, 17:00:00");
    await w.sees("Sat, Mar 6, 09:00:00 · UTC");
    assert.equal(await w.page.locator(".runs li").count(), 5);

    await w.press("Edit schedule");
    await w.dialog.getByLabel("At an interval").check();
    await w.fill({ Interval: "90m" });
    await w.confirm("Save", "Saved.");
    await w.sees("Every 1h 30m");
    assert.equal((await w.api("GET", "topics/orders/schedules/report")).message.body, "sales");

    await w.press("Delete schedule");
    await w.confirm("Delete schedule", "report is deleted.");
    await w.sees("No schedules");
  },
  { browser: { timezoneId: "Asia/Shanghai" } },
);

scenario("a loss of data and an unsafe store show on every page", async (w) => {
  await w.publish({ delay: "1h" });
  const data_loss = { noticed_at: "2027-03-01T09:59:00.000Z", detail: "Redis is <b>empty</b>" };
  await w.page.route("**/readyz", async (route) => {
    const ready = await (await fetch(`${w.url}/readyz`)).json();
    await route.fulfill({ json: { ...ready, data_loss, refusal: "set appendfsync always" } });
  });
  for (const place of ["", "topics/gone", "topics/orders"]) {
    await w.open(place);
    await w.sees("The store has lost confirmed data");
    await w.sees("Redis is <b>empty</b>");
    await w.sees("set appendfsync always");
  }
  await w.press("I have seen this");
  await w.open("topics/orders");
  assert.equal(await w.page.getByRole("alert").count(), 1);
  data_loss.noticed_at = "2027-03-01T10:00:00.000Z";
  await w.sees("The store has lost confirmed data");
});

scenario("a cron expression is read as the chosen scheduler reads it", async (w) => {
  await w.api("PUT", "topics/orders");
  await w.open("topics/orders/schedules");
  await w.page.getByRole("button", { name: "New schedule" }).first().click();
  await w.fill({ Name: "first-monday", "Cron expression": "0 0 9 1-7 * MON" });
  await w.dialog.getByLabel("Read it as").selectOption("spring");
  await w.confirm("Create", "Saved");
  const { cron_dialect, upcoming } = await w.api("GET", "topics/orders/schedules/first-monday");
  assert.deepEqual([cron_dialect, upcoming[0]], ["spring", "2027-04-05T09:00:00.000Z"]);
});
