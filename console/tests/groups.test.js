// What groups did with messages: outcomes, timelines, dead letters and tenants.

import assert from "node:assert/strict";
import { ROOT_TOKEN, scenario } from "./support.js";

/** @typedef {import("./support.js").World} World */

const GROUP = "topics/orders/groups/billing";

/** @param {World} w @param {string[]} keys @param {string} [error] */
async function kill(w, keys, error) {
  await w.publish(keys.map((key) => ({ key })));
  await w.consume("billing", "nack", { dead: true, error });
}

scenario("a message's page tells an ack, a skip, a discard and a filter apart", async (w) => {
  const groups = "topics/orders/groups";
  await w.api("PUT", `${groups}/mail`, { tags: ["receipt"] });
  await w.api("PUT", `${groups}/stock`, { tags: ["timeout"] });
  await w.api("PUT", `${groups}/audit`);
  const { id } = await w.publish({ key: "A-1001", tag: "timeout" });
  await w.api("POST", `${groups}/mail/receive`, { wait: "0s" });
  await w.api("POST", `${groups}/audit/seek`, { to: "now" });
  await w.consume("stock", "ack");
  await w.api("PATCH", `${groups}/stock`, { tags: ["other"] });
  await w.consume("billing", "nack", { dead: true });
  await w.open(`topics/orders/messages/${id}`);
  await w.press("Discard");
  await w.confirm("Discard", "Discarded 1 dead letter.");
  await w.sees(
    "It fell due, and was finished by stock. It became a dead letter in billing, and was discarded. It was skipped by audit.",
  );
  const states = await w.page.locator("ul.life h3").allTextContents();
  assert.deepEqual(states, ["auditSkipped", "billingDiscarded", "stockAcked", "mailFiltered out"]);
});

scenario(
  "the timeline says who moved a message and why each attempt failed, and its siblings keep up",
  async (w) => {
    await w.api("PUT", GROUP, { backoff: ["0s"], max_attempts: 2 });
    const [{ id }, sibling] = await w.publish([
      { key: "A-1001", delay: "1h" },
      { key: "A-1001", tag: "review", delay: "3d" },
    ]);
    await w.open(`topics/orders/messages/${id}`);
    await w.fill({ Token: "desk" }, w.page);
    await w.press("Sign in");
    await w.press("Deliver now", w.page.locator(".heading"));
    await w.confirm("Deliver now", "The message is due.");
    await w.sees("waits for a consumer of billing");
    await w.consume("billing", "nack", { error: "database is down" });
    await w.consume("billing", "nack", { error: "<b>still</b> down" });
    await w.update();
    await w.press("Redrive");
    await w.sees("Redriven");
    await w.consume("billing", "ack");
    await w.update();
    await w.sees("was finished by billing");
    const steps = await w.page.locator(".timeline li").allInnerTexts();
    const expected = [
      /^Published.*Mar 1, 2027/s,
      /^Rescheduled\s+by support-desk/,
      /^Fell due/,
      /^Failed\s+billing\s+attempt 1.*database is down/s,
      /^Failed\s+billing\s+attempt 2.*<b>still<\/b> down/s,
      /^Became a dead letter\s+billing/,
      /^Redriven\s+billing\s+by support-desk/,
      /^Acked\s+billing\s+attempt 1/,
    ];
    assert.equal(steps.length, expected.length);
    for (const [index, step] of steps.entries()) assert.match(step, expected[index]);

    await w.press("Reschedule", w.row("review"));
    await w.fill({ "Move by": "1d" });
    await w.confirm("Reschedule", "Rescheduled.");
    await w.sees("Mar 5", w.row("review"));
    await w.api("POST", "topics/orders/cancel", { ids: [sibling.id] });
    await w.update();
    await w.sees("Cancelled", w.row("review"));
  },
  {
    config: `token = "${ROOT_TOKEN}"\n[[tokens]]\ntoken = "desk"\nname = "support-desk"\nroles = ["admin"]\ntopics = ["*"]`,
  },
);

scenario("a bulk action takes only the dead letters that it counted", async (w) => {
  await kill(w, [..."abc"]);
  await w.open(GROUP);
  await w.press("Discard all");
  await w.sees("Discard 3 dead letters?");
  await kill(w, [..."de"]);
  await w.confirm("Discard", "Discarded 3 dead letters.");
  await w.lists([..."de"]);

  await w.publish({ key: "stale", due_at: "2027-03-01T09:00:00Z", expires_after: "1m" });
  await w.api("POST", `${GROUP}/receive`, { wait: "0s" });
  await w.press("Redrive all");
  await w.sees("Redrive 2 dead letters?");
  await w.sees("This leaves out 1 expired letter.");
  await w.confirm("Redrive", "Redrove 2 dead letters.");
  await w.lists(["stale"]);
});

scenario("a seek back counts no dead letter as ready", async (w) => {
  await kill(w, [..."ab"]);
  await w.publish([{}, {}, {}]);
  await w.consume("billing", "ack");
  await w.open(GROUP);
  await w.press("Seek");
  await w.confirm("Seek", "The group has moved.");
  await w.counts("ready", "3");
  await w.counts("dead", "2");
});

scenario("a double click redrives one letter, and the list keeps its place", async (w) => {
  const keys = Array.from({ length: 70 }, (_, index) => `K-${100 + index}`);
  await kill(w, keys);
  await w.open(GROUP);
  await w.sees("50 of 70 shown");
  await w.press("Show more");
  let calls = 0;
  w.page.on("request", (request) => {
    if (request.url().endsWith("/redrive")) calls += 1;
  });
  await w.press("Redrive", w.row("K-160"));
  // The next row has come under the pointer by the time of the second click.
  await w.lists(keys.filter((key) => key !== "K-160"));
  await w.page.mouse.down({ clickCount: 2 });
  await w.page.mouse.up({ clickCount: 2 });
  await w.row("K-165").getByRole("button", { name: "Redrive" }).dblclick();
  await w.lists(keys.filter((key) => key !== "K-160" && key !== "K-165"));
  assert.equal(calls, 2);
});

scenario(
  "dead letters are grouped by error, and each kind is listed or resolved alone",
  async (w) => {
    await kill(w, [..."ab"], "card declined");
    await kill(w, [..."cde"], `timeout ${"x".repeat(20_000)}`);
    await kill(w, [..."f"]);
    await w.open(GROUP);
    const kinds = w.page.locator("tr:has(td.text)");
    await kinds.first().waitFor();
    const rows = await kinds.allInnerTexts();
    assert.match(
      rows.join("|"),
      /^timeout x+…\s+Rejected\s+3\s*\|card declined\s+Rejected\s+2\s*\|No error/,
    );
    await w.page.getByRole("link", { name: "No error was given" }).click();
    await w.lists(["f"]);
    await w.press("Discard matching");
    await w.confirm("Discard", "Discarded 1 dead letter.");
    await w.page.getByRole("link", { name: "Clear search" }).click();
    await w.press("Redrive these", w.row("timeout"));
    await w.sees("Redrive 3 dead letters?");
    await w.confirm("Redrive", "Redrove 3 dead letters.");
    await w.lists([..."ab"]);
  },
);

scenario("a message is sent for a tenant, whose backlog the group's page shows", async (w) => {
  await w.api("PUT", GROUP, { tenant_concurrency: 2, lease: "1h" });
  await w.publish([...Array(9).fill({ tenant: "acme" }), ...Array(3).fill({ tenant: "globex" })]);
  await w.api("POST", `${GROUP}/receive`, { max: 100 });
  await w.publish(Array(4).fill({}));
  await w.open(GROUP);
  await w.sees("Tenants with the most waiting");
  const rows = (await w.page.locator("tbody tr").allInnerTexts()).map((row) =>
    row.trim().replace(/\s+/g, " "),
  );
  assert.deepEqual(rows, ["acme 7 2 / 2", "No tenant 4 0 / 2", "globex 1 2 / 2"]);
  await w.page.getByRole("link", { name: "globex" }).click();
  await w.sees("3 in all");

  const first = await w.publish({ key: "cart", delay: "10m" });
  await w.press("Send message");
  await w.dialog.getByText("More options").click();
  await w.dialog.getByLabel("If this key and tag are scheduled").selectOption("replace");
  await w.fill({
    Key: "cart",
    Delay: "5h",
    Tenant: "globex",
    Priority: "7",
    "Order key": "user-7",
    "Longest wait": "1h",
  });
  await w.confirm("Send", "Sent, in place of the old one.");
  const [sent] = await w.messages("key=cart");
  assert.deepEqual([sent.tenant, sent.priority, sent.order_key], ["globex", 7, "user-7"]);
  assert.equal(Math.round((Date.parse(sent.due_at) - Date.parse(first.due_at)) / 60_000), 50);
  assert.match(await w.row("cart").innerText(), /Tenant globex\s+Priority 7\s+Order key user-7/);
});
