// Two nodes of one store behind a load balancer, and a topic on its way to another server.

import assert from "node:assert/strict";
import { join } from "node:path";
import { runLaterq, runToEnd } from "../tools/browser.js";
import { scenario } from "./support.js";

const GROUP = "topics/orders/groups/billing";

scenario(
  "pages, edits and bulk actions work while every request goes to the other node",
  async (w) => {
    const keys = Array.from({ length: 60 }, (_, index) => `K-${100 + index}`);
    await w.publish(
      keys.map((key, index) => ({
        key,
        tenant: index < 55 ? "acme" : "globex",
        delay: `${60 + index}m`,
      })),
    );
    await w.open("topics/orders/messages");
    await w.press("Show more");
    await w.lists(keys);
    await w.fill({ Tenant: "acme" }, w.page);
    await w.press("Search");
    await w.press("Reschedule matching");
    await w.sees("Reschedule 55 scheduled messages");
    await w.fill({ "Move by": "-1d" });
    await w.confirm("Reschedule", "Rescheduled 55 messages.");
    await w.sees("No message matches");
    await w.open("topics/orders/messages?state=due");
    await w.sees("Due", w.row("K-100"));

    await w.consume("billing", "nack", { dead: true, error: "card declined" });
    await w.open(GROUP);
    await w.press("Settings");
    await w.fill({ Lease: "2m" });
    await w.api("PATCH", GROUP, { max_attempts: 3 });
    await w.press("Save", w.dialog);
    await w.sees("Max attempts: 8 → 3", w.dialog);
    await w.confirm("Save", "Saved.");
    const { lease, max_attempts } = await w.api("GET", GROUP);
    assert.deepEqual([lease, max_attempts], ["2m", 3]);
    await w.press("Redrive these");
    await w.confirm("Redrive", "Redrove 55 dead letters.");
    await w.counts("ready", "55");
    await w.sees("55", w.row("acme"));

    await w.open(`topics/orders/messages/${(await w.messages("key=K-100"))[0].id}`);
    const steps = await w.page
      .locator(".timeline li")
      .evaluateAll((all) => all.map((it) => it.dataset.state));
    assert.deepEqual(steps, ["published", "rescheduled", "due", "nacked", "dead", "redriven"]);
    await w.api("DELETE", "topics/orders");
  },
  { isShared: true },
);

scenario(
  "a list goes on where it was when the node that began it is gone",
  async (w) => {
    const keys = Array.from({ length: 60 }, (_, index) => `K-${100 + index}`);
    await w.publish(keys.map((key, index) => ({ key, delay: `${60 + index}m` })));
    const [first, second] = w.nodes;
    w.stop = () => first.stop().then(second.stop);
    w.nodes = [first];
    await w.open("topics/orders/messages");
    await w.lists(keys.slice(0, 50));
    await first.stop();
    await w.update();
    await w.sees("The server cannot be reached");
    w.nodes = [second];
    await w.update();
    await w.page.getByRole("alert").waitFor({ state: "detached" });
    await w.press("Show more");
    await w.lists(keys);
    await w.press("Cancel message", w.row("K-155"));
    await w.confirm("Cancel message", "Cancelled.");
    await w.sees("59 in all");
    await w.api("DELETE", "topics/orders");
  },
  { isShared: true },
);

scenario(
  "a topic that has moved says so on each of its pages, and why it refuses changes",
  async (w) => {
    await w.api("PUT", GROUP);
    const { id } = await w.publish({ delay: "1h" });
    const other = await runLaterq(
      ["serve", "--test-clock", "--data", join(w.folder, "other"), "--listen", "127.0.0.1:0"],
      { LATERQ_LOG_LEVEL: "error" },
    );
    try {
      await fetch(`${other.url}/v1/clock`, {
        method: "POST",
        body: JSON.stringify({ set: (await w.api("GET", "clock")).now }),
      });
      await runToEnd(["move", "--url", w.url, "--to", other.url]);
    } finally {
      await other.stop();
    }
    await w.open("");
    await w.sees("Moving out", w.row("orders"));
    for (const place of ["topics/orders", GROUP, `topics/orders/messages/${id}`]) {
      await w.open(place);
      await w.sees("This topic is moving to another server, or has moved");
    }
    await w.press("Cancel message");
    await w.press("Cancel message", w.dialog);
    await w.sees("was taken by `laterq move`", w.dialog);
  },
);
