import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { type Handler, Snooze } from "laterq";
import { collect, serverFor } from "./support.mjs";

const log = () => {};

test("any failure of a handler or its logger costs only its message", async (t) => {
  const { client } = await serverFor(t);
  const unshowable = Object.defineProperty(new Error(), "message", { get: () => assert.fail() });
  // By the text that the dead letter gets.
  const thrown = new Map<string | null, unknown>([
    ["TypeError: boom", new TypeError("boom")],
    ["undefined", undefined],
    ["null prototype", Object.create(null)],
    ["half \ufffd a pair", "half \ud800 a pair"],
    ["cannot be shown", unshowable],
    ["delay: ", new Snooze("soon")],
    ["delay: is Invalid Date", new Snooze(new Date("soon") as never)],
  ]);
  await client.putGroup("t", "g", { maxAttempts: 1 });
  await client.sendBatch("t", [...[...thrown.keys()].map((key) => ({ key: key as string })), {}]);

  const handler: Handler = ({ key }) => {
    if (thrown.has(key)) throw thrown.get(key);
    void worker.stop();
  };
  const worker = client.worker("t", "g", handler, { concurrency: 1, log: () => assert.fail() });
  await worker.run();
  const letters = await collect(client.deadLetters("t", "g"));
  assert.equal(letters.length, thrown.size);
  for (const { key, error } of letters) assert.ok(key && error?.includes(key), `${key}: ${error}`);
});

test("a handler's signal aborts with its lease, and not with a drain", async (t) => {
  const { client } = await serverFor(t);
  await client.send("t", "");
  const seen: unknown[] = [];
  const handler: Handler = async ({ id }, signal) => {
    void worker.stop();
    seen.push(signal.aborted);
    await Promise.all([once(signal, "abort"), client.cancel("t", { ids: [id], force: true })]);
    seen.push(signal.reason.message);
  };
  const worker = client.worker("t", "g", handler, { concurrency: 1, leaseMs: 1000, log });
  await worker.run();
  assert.deepEqual(seen, [false, "the lease is lost"]);
});

test("a worker holds more messages than one request takes", async (t) => {
  const { client } = await serverFor(t);
  const concurrency = 1500;
  await Promise.all(Array.from({ length: concurrency }, () => client.send("t", "")));
  const running: (() => void)[] = [];
  const handler = () =>
    new Promise<void>((resolve) => {
      if (running.push(resolve) < concurrency) return;
      void worker.stop();
      for (const finish of running) finish();
    });
  const worker = client.worker("t", "g", handler, { concurrency });
  await worker.run();
  const { ready, leased, retrying } = await client.group("t", "g");
  assert.deepEqual([running.length, ready, leased, retrying], [concurrency, 0, 0, 0]);
});

test("a worker that cannot work is refused at once", async (t) => {
  const { client } = await serverFor(t);
  assert.throws(() => client.worker("t", "g", async function* () {}), /handler: /);
  assert.throws(() => client.worker("t", "g", log, { concurrency: 0 }), /concurrency: /);
  assert.throws(() => client.worker("t", "g", log, { leaseMs: Number.NaN }), /leaseMs: /);
  assert.throws(() => client.worker("t", "a/b", log), /group: /);
});
