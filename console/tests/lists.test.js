// Lists of messages: finding, paging, and acting on one row or on all.

import assert from "node:assert/strict";
import { loseReply, scenario } from "./support.js";

const LIST = "topics/orders/messages";

/** Messages with these keys, a minute apart from tomorrow on. @param {string[]} keys */
function tomorrow(keys, fields = {}) {
  const start = Date.parse("2027-03-02T00:00:00Z");
  return keys.map((key, index) => ({ key, due_at_ms: start + index * 60_000, ...fields }));
}

/** @param {number} length */
const numbered = (length) => Array.from({ length }, (_, index) => `K-${100 + index}`);

scenario("a stray space loses no key, whether it was stored, searched or sent", async (w) => {
  await w.publish([
    { key: "padded ", tag: "late", delay: "1h" },
    { key: "bare", delay: "2h" },
  ]);
  for (const [typed, found] of [
    ["padded ", "padded␣"],
    ["padded", "padded␣"],
    [" bare ", "bare"],
  ]) {
    await w.open(LIST);
    await w.fill({ "Key or id": typed }, w.page);
    await w.press("Search");
    await w.lists([found]);
    await w.fill({ "Find a key or id": typed }, w.page.getByRole("search").first());
    await w.page.keyboard.press("Enter");
    await w.sees("Searched 1 topic");
    await w.lists([found]);
  }
  await w.open(`${LIST}?tag=late+`);
  await w.lists(["padded␣"]);
  await w.press("Send message");
  await w.fill({ Key: " A-1001 ", Tag: "timeout " });
  await w.confirm("Send", "Sent.");
  assert.equal((await w.messages("key=A-1001&tag=timeout")).length, 1);
});

scenario("a list counts its rows, skips none that fall due, and keeps its place", async (w) => {
  const keys = numbered(120);
  await w.publish(tomorrow(keys));
  await w.open(LIST);
  await w.sees("50 of 120 shown");
  await w.api("POST", "clock", { set: "2027-03-02T00:55:30Z" });
  await w.press("Show more");
  await w.lists(keys.slice(0, 100));
  await w.sees("Due", w.row("K-155"));

  const place = () => w.row("K-180").evaluate((it) => Math.round(it.getBoundingClientRect().top));
  await w.row("K-182").evaluate((it) => it.scrollIntoView({ block: "center" }));
  const before = await place();
  await w.press("Reschedule", w.row("K-181"));
  await w.confirm("Reschedule", "Rescheduled.");
  await w.sees("Mar 2, 01:51:00", w.row("K-181"));
  await w.press("Cancel message", w.row("K-182"));
  await w.confirm("Cancel message", "Cancelled.");
  await w.lists(keys.slice(0, 100).filter((key) => key !== "K-182"));
  assert.equal(await place(), before);

  await w.page.getByRole("link", { name: "K-183" }).click();
  await w.sees("It falls due");
  await w.press("Cancel message");
  await w.confirm("Cancel message", "Cancelled.");
  await w.page.goBack();
  const left = keys.filter((key) => key !== "K-182" && key !== "K-183");
  await w.lists(left.slice(0, 98));
  assert.equal(await place(), before);
  await w.press("Show more");
  await w.lists(left);
  await w.sees("118 in all");
});

scenario("the state that the search form shows is the one that is listed", async (w) => {
  await w.publish([{ key: "due" }, { key: "later", delay: "1h" }]);
  await w.open(LIST);
  const state = w.page.getByRole("combobox", { name: "State" });
  await w.lists(["later"]);
  assert.equal(await state.inputValue(), "scheduled");
  await state.selectOption("Any");
  await w.press("Search");
  await w.lists(["due", "later"]);
  await w.page.getByRole("link", { name: "Clear search" }).click();
  await w.lists(["later"]);
  await w.fill({ "Key or id": "due" }, w.page);
  await w.press("Search");
  await w.lists(["due"]);
});

scenario(
  "a move says where it counts from, and a time that occurs twice stays the one it was",
  async (w) => {
    const second = "2027-11-07T06:30:00.250Z";
    await w.publish([
      { key: "first", due_at: "2027-11-07T05:45:00Z" },
      { key: "second", due_at: second },
    ]);
    const dueAt = async () => (await w.messages("key=second"))[0].due_at;
    await w.open(`${LIST}?from=${second}`);
    await w.press("Search");
    await w.page.waitForURL(/state=any/);
    await w.open(w.page.url().split("#/")[1]);
    await w.lists(["second"]);
    await w.sees("Nov 7, 01:30:00 EST");

    for (const [typed, expected] of [
      ["2027-11-07T01:30", second],
      ["2027-11-07T01:10", "2027-11-07T06:10:00.000Z"],
    ]) {
      await w.press("Reschedule");
      await w.dialog.getByLabel("At a time").check();
      await w.fill({ "Due at": typed });
      await w.confirm("Reschedule", "Rescheduled.");
      assert.equal(await dueAt(), expected);
    }

    await w.sees("Nov 7, 01:10:00 EST");
    await w.press("Reschedule");
    await w.dialog.getByLabel("From now").check();
    await w.sees(/Due on Mon, Mar 1, 05:3.* \(in 30m\)/, w.dialog);
    await w.dialog.getByLabel("Shifted").check();
    await w.sees("Due on Sun, Nov 7, 01:40:00 EST", w.dialog);
    await w.confirm("Reschedule", "Rescheduled.");
    assert.equal(await dueAt(), "2027-11-07T06:40:00.000Z");
  },
  { browser: { timezoneId: "America/New_York" } },
);

scenario("a tenant's messages are counted first, and then cancelled", async (w) => {
  await w.publish([
    { key: "sent", tenant: "acme" },
    ...tomorrow(numbered(60), { tenant: "acme" }),
    { key: "other", tenant: "globex", delay: "1h" },
  ]);
  await w.open(LIST);
  assert.equal(await w.page.getByRole("button", { name: "Cancel matching" }).count(), 0);
  await w.fill({ Tenant: "acme" }, w.page);
  await w.press("Search");
  await w.press("Cancel matching");
  await w.sees("Cancel 60 scheduled messages?");
  await w.sees("acme", w.dialog);
  await w.publish({ key: "new", tenant: "acme", delay: "1h" });
  await w.press("Cancel messages", w.dialog);
  await w.sees("61 messages match now", w.dialog);
  assert.equal((await w.api("GET", "topics/orders")).scheduled, 62);
  await w.confirm("Cancel messages", /^Cancelled 61 messages\.$/);
  assert.deepEqual(
    (await w.messages("")).map(({ key }) => key),
    ["sent", "other"],
  );

  await w.open(`${LIST}?tenant=acme`);
  await w.press("Cancel matching");
  await w.sees("there is nothing to do", w.dialog);
  assert.deepEqual(await w.dialog.getByRole("button").allInnerTexts(), ["Go back"]);
});

scenario(
  "matching messages are shifted once, even if the reply is lost, or set to one time",
  async (w) => {
    await w.publish(tomorrow(["pay-1", "pay-2", "ship-1"]));
    const times = async () =>
      (await w.messages("")).map(({ key, due_at }) => `${key} ${due_at.slice(11, 16)}`);
    await w.open(LIST);
    await w.fill({ "Key starts with": "pay-" }, w.page);
    await w.press("Search");
    await w.press("Reschedule matching");
    await w.sees("Reschedule 2 scheduled messages");
    await w.fill({ "Move by": "-1h" });
    await w.sees("moves into the past are delivered at once", w.dialog);
    await w.fill({ "Move by": "1h" });
    await w.page.route(/reschedule$/, (route) =>
      route.request().postDataJSON().dry_run ? route.continue() : loseReply(route),
    );
    await w.press("Reschedule", w.dialog);
    await w.sees("so that it is not made twice", w.dialog);
    assert.deepEqual(await w.dialog.getByRole("button").allInnerTexts(), ["Go back"]);
    await w.dialog.getByLabel("Move by").press("Enter");
    await w.press("Go back");
    await w.sees("Mar 2, 01:01:00");
    assert.deepEqual(await times(), ["ship-1 00:02", "pay-1 01:00", "pay-2 01:01"]);

    await w.page.unroute(/reschedule$/);
    await w.press("Reschedule matching");
    await w.dialog.getByLabel("At a time").check();
    await w.fill({ "Due at": "2027-03-02T08:00" });
    await w.confirm("Reschedule", "Rescheduled 2 messages.");
    assert.deepEqual(await times(), ["ship-1 00:02", "pay-1 08:00", "pay-2 08:00"]);
  },
);
