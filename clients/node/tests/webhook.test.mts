import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { test } from "node:test";
import { verifyWebhook } from "laterq";
import { listen, serverFor } from "./support.mjs";

test("only what the server has just signed is verified", async (t) => {
  const hook = createServer();
  const url = `http://127.0.0.1:${await listen(t, hook)}`;
  const { client } = await serverFor(t, "--webhook-hosts", "127.0.0.1");
  const webhook = { url, headers: { "x-api_key": "1" } };
  const secret = (await client.putGroup("t", "g", { webhook })).webhook?.secret ?? "";
  const labels = { key: "订单 1", tag: "x", headers: { é: "a+b %" } };

  async function deliver(body: unknown, more = {}) {
    const [arrived, { id, dueAt }] = await Promise.all([
      once(hook, "request"),
      client.send("t", body, { ...labels, ...more }),
    ]);
    const [request, response] = arrived as [IncomingMessage, ServerResponse];
    const bytes = await buffer(request);
    response.end();
    const wanted = { id, body, topic: "t", ...labels, ...more, attempt: 1, dueAt };
    const headers = request.headers as Record<string, string>;
    assert.deepEqual(verifyWebhook(secret, headers, bytes), wanted);
    assert.deepEqual(verifyWebhook(secret, new Headers(headers), bytes), wanted);
    return { headers, bytes };
  }
  await deliver("订单");
  await deliver({ n: 2n ** 63n });
  const { headers, bytes } = await deliver(Buffer.from([255, 0]));
  assert.equal(headers["x-api_key"], "1");

  const rotated = await client.rotateSecret("t", "g", 3_600_000);
  assert.ok(rotated.oldSecretUntil.getTime() > Date.now());
  // The server signs with the new secret a moment after its reply.
  let twice = { headers, bytes };
  while (!twice.headers["webhook-signature"]?.includes(" ")) {
    twice = await deliver("", { tenant: "甲 方", priority: 9, orderKey: "a%b" });
  }
  assert.equal(verifyWebhook(rotated.secret, twice.headers, twice.bytes).priority, 9);

  const refused = (field: string) => ({ name: "WebhookError", message: new RegExp(`^${field}: `) });
  const verify = (changes: object) => verifyWebhook(secret, { ...headers, ...changes }, bytes);
  assert.ok(verify({ "webhook-signature": `v1,other ${headers["webhook-signature"]}` }));
  for (const name of ["webhook-id", "webhook-timestamp", "webhook-signature"]) {
    assert.throws(() => verify({ [name]: undefined }), refused("webhook-signature"));
  }
  assert.throws(() => verify({ "content-type": "application/json" }), refused("content-type"));
  assert.throws(() => verifyWebhook(secret, headers, "other"), refused("webhook-signature"));
  assert.throws(
    () => verifyWebhook("whsec_b3RoZXI=", headers, bytes),
    refused("webhook-signature"),
  );
  assert.throws(() => verifyWebhook("whsec_", headers, bytes), /TypeError: secret: /);
  assert.throws(() => verifyWebhook(secret, headers, {} as never), /TypeError: body: /);
  const now = Date.now();
  for (const offsetMs of [-600_000, 600_000]) {
    const clock = t.mock.method(Date, "now", () => now + offsetMs);
    assert.throws(() => verify({}), refused("webhook-timestamp"));
    clock.mock.restore();
  }
});
