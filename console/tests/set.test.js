// The nodes of a replicated set, whose journal is on a real PostgreSQL.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { runLaterq } from "../tools/browser.js";
import { scenario } from "./support.js";

const POSTGRES = process.env.CONSOLE_POSTGRES_URL;
assert.ok(POSTGRES, "run `cargo xtask test console`, which starts PostgreSQL");

/** The settings of a new set. */
function newSet() {
  return `journal = "${POSTGRES}?schema=console_${randomBytes(8).toString("hex")}"`;
}

scenario(
  "the overview shows a set's roles and its journal, and follows a takeover",
  async (w) => {
    await w.open("");
    await w.sees("Embedded store with a journal");
    await w.sees(/^The journal takes [\d.,]+ KiB$/);
    await w.sees("Leader", w.row(w.url));
    await w.sees("Only one node is running");

    const [config, data] = ["laterq.toml", "second"].map((name) => join(w.folder, name));
    const args = ["serve", "--config", config, "--data", data, "--listen", "127.0.0.1:0"];
    const second = await runLaterq(args);
    try {
      await w.row(second.url).waitFor();
      await w.sees("Follower");
      await w.page.getByText("Only one node is running").waitFor({ state: "detached" });

      await w.page.goto("about:blank");
      await w.stop();
      w.url = second.url;
      await w.open("");
      await w.sees("Leader", w.row(second.url));
      await w.sees("Only one node is running");
    } finally {
      await second.stop();
    }
  },
  { config: newSet() },
);

scenario(
  "a set is shown in Chinese",
  async (w) => {
    await w.open("");
    await w.sees("主节点", w.row(w.url));
    await w.sees(/^共享日志占用 [\d.,]+ KiB$/);
    await w.sees("仅有一个节点在运行");
  },
  { config: newSet(), browser: { locale: "zh-CN" } },
);

scenario("a single server shows no nodes", async (w) => {
  await w.open("");
  await w.sees("Embedded store");
  assert.equal(await w.page.getByRole("heading", { name: "Nodes" }).count(), 0);
});
