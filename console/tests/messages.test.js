// Sending, finding, moving and cancelling messages.

import assert from "node:assert/strict";
import { loseReply, scenario } from "./support.js";

scenario("a newcomer is told what to try, and the first message appears by itself", async (w) => {
  await w.open("");
  await w.sees(`laterq send orders "close A-1001" --in 30m --key A-1001 --url ${w.url}`);
  await w.sees("A confirmed change is on disk.");
  await w.publish({ delay: "1h" });
  await w.counts("scheduled", "1");
  await w.page.getByRole("link", { name: "orders" }).click();
  await w.sees("laterq recv orders");
});

scenario("a message is sent, moved and delivered early", async (w) => {
  await w.open("");
  await w.press("Send message");
  await w.fill({ Topic: "orders", Key: "A-1001", Tag: "timeout", Body: "one\ntwo", Delay: "45" });
  await w.dialog.getByText("More options").click();
  await w.fill({ Headers: "trace: a:b\nshop: north" });
  await w.press("Send", w.dialog);
  await w.sees('delay: "45" has no unit', w.dialog);
  await w.fill({ Delay: "45m" });
  await w.confirm("Send", /Sent\. Due in 4[45]m/);
  const [sent] = await w.messages("key=A-1001");
  assert.deepEqual(
    [sent.body, sent.tag, sent.headers],
    ["one\ntwo", "timeout", { trace: "a:b", shop: "north" }],
  );

  await w.page.getByRole("link", { name: "View" }).click();
  await w.sees(/It falls due in 4\dm/);
  await w.press("Reschedule");
  await w.dialog.getByLabel("From now").check();
  await w.fill({ Delay: "2d 5h 30m" });
  await w.confirm("Reschedule", "Due in 2d 5h");
  await w.press("Deliver now");
  await w.confirm("Deliver now", "The message is due.");
  await w.sees("It is due, but no group takes it.");
  await w.consume("closer", "ack");
  await w.sees("It fell due, and was finished by closer.");
});

scenario("cancelling asks first, leaves a trace, and says when it came too late", async (w) => {
  await w.publish([
    { key: "paid", delay: "1h" },
    { key: "late", delay: "2h" },
  ]);
  await w.open("topics/orders/messages");
  await w.press("Cancel message", w.row("paid"));
  await w.press("Go back");
  assert.equal((await w.messages("state=scheduled")).length, 2);
  await w.press("Cancel message", w.row("paid"));
  await w.confirm("Cancel message", "Cancelled.");
  await w.lists(["late"]);

  await w.press("Cancel message", w.row("late"));
  await w.api("POST", "clock", { advance: "3h" });
  await w.confirm("Cancel message", "Too late");
  await w.open(`topics/orders/messages/${(await w.messages("key=paid"))[0].id}`);
  await w.sees("It was cancelled before it fell due, and was never delivered.");

  await w.open(`topics/orders/messages/${(await w.messages("key=late"))[0].id}`);
  await w.press("Remove message");
  await w.confirm("Remove message", "Removed.");
  assert.deepEqual(await w.messages("key=late"), []);
});

scenario("a message's page tells what each group did with it", async (w) => {
  await w.api("PUT", "topics/orders/groups/billing", { backoff: ["1h"] });
  await w.api("PUT", "topics/orders/groups/mail", { tags: ["receipt"] });
  await w.publish([
    { key: "A-1001", tag: "timeout" },
    { key: "A-1001", tag: "review", delay: "3d" },
  ]);
  await w.consume("audit", "ack");
  await w.consume("billing", "nack", { error: "database is down" });
  await w.consume("stock", "nack", { error: "no such item", dead: true });

  await w.open("");
  await w.page.keyboard.press("/");
  await w.page.keyboard.type(" A-1001\n");
  await w.page
    .getByRole("row")
    .filter({ hasText: "timeout" })
    .getByRole("link", { name: "A-1001" })
    .click();
  await w.sees("It fell due, and became a dead letter in stock.");
  const steps = await w.page.locator("ul.life li").allInnerTexts();
  const expected = [
    /^audit\s+Acked/,
    /^billing\s+Retrying.*attempt 1 of 8\s+database is down/s,
    /^stock\s+Dead.*Rejected.*no such item/s,
    /^mail\s+Filtered out/,
  ];
  assert.equal(steps.length, expected.length);
  for (const [index, step] of steps.entries()) assert.match(step, expected[index]);
  await w.sees("review");
  await w.press("Redrive");
  await w.sees("It fell due, and is being retried in billing.");
});

scenario("a search goes by key, id, tag and time, and pages on", async (w) => {
  const keys = Array.from({ length: 60 }, (_, index) => `K-${index}`);
  const published = await w.publish(
    keys.map((key, index) => ({
      key,
      tag: index % 30 ? "common" : "rare",
      due_at_ms: Date.parse("2027-03-02T00:00:00Z") + index * 60_000,
    })),
  );
  await w.open("topics/orders/messages");
  await w.lists(keys.slice(0, 50));
  await w.press("Show more");
  await w.lists(keys);
  /** @type {[Record<string, string>, string[]][]} */
  const searches = [
    [{ "Key or id": "K-7" }, ["K-7"]],
    [{ "Key or id": published[9].id }, ["K-9"]],
    [{ Tag: "rare" }, ["K-0", "K-30"]],
    [{ "Due from": "2027-03-02T00:57", "Due before": "2027-03-02T00:59" }, ["K-57", "K-58"]],
    [{ "Key or id": ".." }, []],
  ];
  for (const [values, found] of searches) {
    await w.fill(values, w.page);
    await w.press("Search");
    await w.lists(found);
    await w.page.getByRole("link", { name: "Clear search" }).click();
    await w.lists(keys.slice(0, 50));
  }
});

scenario("a search through a huge topic stops by itself, and goes on when asked", async (w) => {
  await w.publish({ key: "far", tag: "rare", delay: "1h" });
  // As a store answers that has looked through its share of millions and found nothing.
  let calls = 0;
  await w.page.route(/messages\?tag=rare/, (route) => {
    calls += 1;
    if (calls < 10) return route.fulfill({ json: { messages: [], next: "further" } });
    return route.continue({ url: route.request().url().replace("&cursor=further", "") });
  });
  await w.open("topics/orders/messages?tag=rare");
  await w.sees("Nothing has matched so far");
  assert.equal(calls, 4);
  await w.press("Keep searching");
  await w.lists(["far"]);
});

scenario(
  "times are shown and read in the viewer's zone, or in UTC",
  async (w) => {
    await w.api("PUT", "topics/orders");
    await w.open("topics/orders/messages");
    await w.press("Send message");
    await w.dialog.getByLabel("At a time").check();
    await w.fill({ "Due at": "2027-03-02T09:00", Key: "meeting" });
    // A live update must leave what was typed alone.
    await w.page.waitForResponse(/v1\/clock/);
    await w.confirm("Send", "Sent.");
    assert.equal((await w.messages("key=meeting"))[0].due_at, "2027-03-02T03:15:00.000Z");
    await w.sees("Mar 2, 09:00:00");
    await w.press("Preferences");
    await w.page.getByLabel("UTC").check();
    await w.sees("Mar 2, 03:15:00");
  },
  { browser: { timezoneId: "Asia/Kathmandu" } },
);

scenario("sending again after a lost reply stores one message", async (w) => {
  await w.api("PUT", "topics/orders");
  await w.open("topics/orders");
  await w.page.route(/\/messages$/, loseReply, { times: 1 });
  await w.press("Send message");
  await w.press("Send", w.dialog);
  await w.sees("The change may or may not have been made.");
  await w.confirm("Send", "The first try had already been stored.");
  assert.equal((await w.messages("")).length, 1);
});
