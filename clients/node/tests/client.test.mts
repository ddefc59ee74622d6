/** What is particular to Node. The shared scenarios cover the rest. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { createServer } from "node:tls";
import { Client, RawJson } from "laterq";
import { startServer } from "laterq/testing";
import { collect, folderFor, listen, run, serverFor } from "./support.mjs";

test("a body arrives as it was sent, long integers included", async (t) => {
  const { client } = await serverFor(t);
  const bodies = [
    { orderId: 1790000000000000123n, due_at: "soon", delay: 5, body: [-(2n ** 53n), 2 ** 53 - 1] },
    ['"body":1790000000000000123', "\\", 0.1790000000000001, 1e21],
    2n ** 64n,
    JSON.parse('{"__proto__": {"a": 1}}'),
    '\\"'.repeat(1 << 20),
    Buffer.from([0, 255]),
  ];
  const headers = { body: "{", body_base64: "!", created_at: "now", camelCase: "" };
  await client.sendBatch(
    "t",
    bodies.map((body) => ({ body, headers })),
  );
  const stored = await collect(client.messages("t"));
  assert.deepEqual(
    stored.map((it) => [it.body, it.headers]),
    bodies.map((body) => [body, headers]),
  );

  const deep = `${"[".repeat(50_000)}1790000000000000123${"]".repeat(50_000)}`;
  const { id } = await client.send("t", new RawJson(deep));
  let { body, bodyJson } = await client.message("t", id);
  while (Array.isArray(body)) [body] = body;
  assert.deepEqual([body, bodyJson], [1790000000000000123n, deep]);
});

test("sends that are not awaited keep their order, and close waits for them", async (t) => {
  const { client } = await serverFor(t);
  const numbers = Array.from({ length: 2500 }, (_, number) => number);
  for (const number of numbers) void client.send("t", number);
  await client.close();
  assert.equal((await client.putGroup("t", "g")).ready, numbers.length);
  assert.deepEqual(
    (await collect(client.messages("t"))).map((it) => it.body),
    numbers,
  );
});

test("what cannot be sent is refused by name, and stores nothing", async (t) => {
  const { client } = await serverFor(t);
  const refusals: [RegExp, () => Promise<unknown>][] = [
    [/^delay: /, () => client.send("t", "", { delay: Number.NaN })],
    [/^dueAt: /, () => client.send("t", "", { dueAt: new Date("soon") })],
    [/^delayLevel: /, () => client.send("t", "", { delayLevel: Number.NaN })],
    [/^body: /, () => client.send("t", { price: 1 / 0 })],
    [/^body: /, () => client.send("t", () => {})],
    [/^where: tenant/, () => client.cancel("t", { where: { tag: "x", tenant: undefined } })],
    [/JSON/, async () => client.send("t", new RawJson('1}, {"body": 2'))],
    // @ts-expect-error
    [/dealy/, () => client.send("t", "", { dealy: "1s" })],
    // @ts-expect-error
    [/^options: /, () => client.send("t", "", 5000)],
    // @ts-expect-error
    [/^options: /, () => client.send("t", "", new Date())],
    // @ts-expect-error
    [/^options: /, () => client.cancelKey("t", "k", "timeout")],
    // @ts-expect-error
    [/^key: /, () => client.cancelKey("t", 1n)],
    // @ts-expect-error
    [/^topic: /, () => client.send(undefined, "")],
    [/^ifMatch: /, () => client.putTopic("t", {}, { ifMatch: undefined })],
  ];
  for (const [message, call] of refusals) await assert.rejects(call, { message });
  assert.deepEqual(await collect(client.topics()), []);

  for (const urls of ["", "127.0.0.1:7460", "http://127.0.0.1,", "http://me:secret@127.0.0.1"]) {
    assert.throws(() => new Client(urls), { message: /^url: (?!.*secret)/ });
  }
  assert.throws(() => new Client("http://127.0.0.1", { token: "a\n" }), /token/);
  assert.throws(() => new Client("http://127.0.0.1", { timeoutMs: 1 / 0 }), /timeoutMs: /);
});

test("the calls that the scenarios leave out", async (t) => {
  const { client } = await serverFor(t);
  assert.equal((await client.ready()).store, "embedded");
  const now = await client.setClock(new Date(Date.now() + 86_400_000));
  const dueAt = new Date(now.getTime() + 90 * 60_000);
  await client.send("t", "", { dueAt, expiresAfter: 0.1 });
  const buckets = await client.forecast("t", { span: "2h", step: 3_600_000 });
  assert.deepEqual(
    buckets.map((bucket) => [bucket.from < dueAt, bucket.count]),
    [
      [true, 0],
      [true, 1],
    ],
  );
  const [message] = await collect(client.messages("t", { from: dueAt }));
  assert.deepEqual([message?.dueAt, message?.expiresAfter], [dueAt, "1ms"]);
  assert.deepEqual(await collect(client.messages("t", { until: dueAt })), []);

  await client.putSchedule("t", "s", {
    every: 60_000,
    startAt: dueAt,
    count: 1,
    message: { body: { a_b: 1 } },
  });
  await client.patchSchedule("t", "s", { count: null, message: { tag: "x" } });
  const [schedule] = await collect(client.schedules("t"));
  assert.deepEqual(
    [
      schedule?.every,
      schedule?.count,
      schedule?.upcoming[0],
      schedule?.message.body,
      schedule?.message.tag,
    ],
    ["1m", null, dueAt, { a_b: 1 }, "x"],
  );
});

test("a receive can be aborted", async (t) => {
  const { client } = await serverFor(t);
  const receiving = client.receive("t", "g", { wait: "60s", signal: AbortSignal.timeout(10) });
  await assert.rejects(receiving, { name: "TimeoutError" });
});

test("a certificate must be trusted", async (t) => {
  const [{ url }, folder] = [await serverFor(t), folderFor(t)];
  const request = "openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert -subj /CN=test";
  await run(folder, [...request.split(" "), "-addext", "subjectAltName=IP:127.0.0.1"]);
  const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(folder, name), "utf8"));
  const proxy = createServer({ key, cert }, (socket) => {
    const upstream = connect(Number(new URL(url).port), "127.0.0.1");
    for (const end of [socket, upstream]) end.on("error", () => end.destroy());
    socket.pipe(upstream).pipe(socket);
  });
  const secure = `https://127.0.0.1:${await listen(t, proxy)}`;

  const doubting = new Client(secure, { retryForMs: 3_600_000 });
  await assert.rejects(doubting.send("t", ""), { message: /certificate/, retryable: false });
  assert.equal((await new Client(secure, { ca: cert }).send("t", "")).outcome, "created");
});

test("a test server that cannot start says why", async () => {
  await assert.rejects(startServer("--no-such-flag"), /did not start.*--no-such-flag/s);
});
