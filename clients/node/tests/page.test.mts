import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { folderFor, PACKAGE, run, serverFor } from "./support.mjs";

/** Follows the page's example of a webhook, and has the server call it. */
const CALL_THE_HOOK = `
import { startServer } from "laterq/testing";
const secret = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz";
const hook = orderHook(secret);
await new Promise<void>((listening) => hook.listen(0, "127.0.0.1", listening));
const url = "http://127.0.0.1:" + (hook.address() as { port: number }).port;
const { client, stop } = await startServer("--webhook-hosts", "127.0.0.1");
await client.putGroup("orders", "shop", { webhook: { url, secret } });
const answered = new Promise((done) => hook.on("request", (_, reply) => reply.on("finish", done)));
await client.send("orders", "A-1001");
await answered;
await stop();
hook.close();
`;

/** The type errors prove that both kinds of module get the types, and not `any`. */
const MIXED = `
import assert = require("node:assert");
import required = require("laterq");
import testing = require("laterq/testing");
// @ts-expect-error
void (() => testing.startServer().then(({ client }) => client.send("t", "", { dealy: 1 })));
import("laterq").then((imported) => {
  // @ts-expect-error
  void (() => new imported.Client(7460));
  assert.strictEqual(imported.Snooze, required.Snooze);
});
`;

test("the page runs in a project outside the checkout", async (t) => {
  const [{ url, client }, checkout, project] = [await serverFor(t), folderFor(t), folderFor(t)];
  const page = readFileSync(join(PACKAGE, "../../docs/guides/node-client.md"), "utf8");
  const blocks = [...page.replaceAll("http://127.0.0.1:7460", url).matchAll(/```\w+\n(.*?)```/gs)];
  const [install = "", first, required, tenants, worker, webhook, testing, ...untried] = blocks.map(
    (it) => it[1],
  );
  assert.deepEqual(untried, []);

  // As a clone has it, with nothing built.
  const filter = (path: string) => !["build", "dist", "node_modules"].includes(basename(path));
  cpSync(PACKAGE, join(checkout, "clients/node"), { recursive: true, filter });
  const files = {
    "package.json": "{}",
    "main.mts": `${first}${tenants}${worker}`,
    "required.cjs": `${required}`,
    "webhook.mts": `${webhook}${CALL_THE_HOOK}`,
    "testing.mts": `${testing}`,
    "mixed.cts": MIXED,
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(project, name), text);
  await run(project, ["sh", "-ec", install], {
    LATERQ: checkout,
    npm_config_prefer_offline: "true",
  });

  const tools = join(PACKAGE, "node_modules");
  const options = "--strict --module node16 --target es2022 --checkJs --outDir out --types node";
  const tsc = [
    join(tools, ".bin/tsc"),
    ...options.split(" "),
    "--typeRoots",
    join(tools, "@types"),
  ];
  await run(project, [...tsc, ...Object.keys(files).slice(1)]);
  const node = (file: string) => run(project, [process.execPath, file]);
  assert.equal(await node("required.cjs"), "created\n");
  assert.equal(await node("out/mixed.cjs"), "");
  assert.equal(await node("out/webhook.mjs"), "timed out: A-1001\n");
  assert.match(await node("out/testing.mjs"), /pass 1$/m);

  await client.send("orders", { number: "A-1002" });
  const main = spawn(process.execPath, ["out/main.mjs"], {
    cwd: project,
    stdio: ["ignore", "pipe", "inherit"],
  });
  t.after(() => main.kill("SIGKILL"));
  const [exit, lines] = [once(main, "exit"), [] as string[]];
  for await (const line of createInterface(main.stdout)) {
    if (lines.push(line) === 3) main.kill("SIGTERM");
  }
  assert.deepEqual(lines, ["paid in time: true", "moved: 1", "closing A-1002"]);
  assert.deepEqual(await exit, [0, null]);
});
