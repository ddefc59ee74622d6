// Users' text stays text, and bodies stay as they are.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";
import { layOut, parseReply, Raw, stringify } from "../assets/lib/json.js";
import { scenario } from "./support.js";

/** @param {string} field */
const markup = (field) => `"'><img src=x onerror=alert(1)></pre><b id=${field}>&amp;#?%/`;

/** @param {import("./support.js").World} w */
async function download(w) {
  const [file] = await Promise.all([w.page.waitForEvent("download"), w.press("Download the body")]);
  return readFile(await file.path());
}

scenario("markup in any field is shown as it was written", async (w) => {
  const [key, tag, body, name, value, error] = ["key", "tag", "body", "name", "value", "error"].map(
    markup,
  );
  const content = { key, tag, body, headers: { [name]: value, body: "x", ["__proto__"]: "own" } };
  await w.api("PUT", "topics/orders/groups/billing", { tags: [tag] });
  await w.api("PUT", "topics/orders/schedules/daily", { every: "1d", message: content });
  const [{ id }] = await w.publish([content, { ...content, delay: "1h" }]);
  await w.consume("billing", "nack", { error, dead: true });
  const shown = {
    "topics/orders": [tag],
    [`topics/orders/messages/${id}`]: [key, tag, body, name, value, error, "__proto__"],
    "topics/orders/groups/billing": [key, tag, error],
    "topics/orders/schedules": [key, tag],
    [`topics/orders/messages?state=${encodeURIComponent("<b>x</b>")}`]: ["<b>x</b>"],
    [`find?q=${encodeURIComponent(key)}`]: [key, tag],
  };
  for (const [place, texts] of Object.entries(shown)) {
    await w.open(place);
    for (const text of texts) await w.sees(text);
    assert.equal(await w.page.locator("img, b").count(), 0, place);
  }
  await w.press("Cancel message");
  await w.sees(`Cancel ${key}?`, w.dialog);
  await w.open(`topics/orders/messages/${id}`);
  await w.page.getByRole("link", { name: "Show all" }).click();
  await w.lists([key, key]);
});

scenario("invisible characters are spelled out", async (w) => {
  await w.publish({ key: "A\u202e1001\u0007", delay: "1h" });
  await w.open("topics/orders/messages");
  await w.lists(["A\\u{202e}1001\\u{7}"]);
});

scenario("a JSON body keeps its numbers and its order, on the way in and out", async (w) => {
  const json = '{"n": 9007199254740993, "2":1.10,"1":[],"n":{"body":1e400}}';
  await w.api("PUT", "topics/orders");
  await w.open("topics/orders/messages");
  await w.press("Send message");
  await w.dialog.getByLabel("JSON").check();
  await w.fill({ Body: '1, "key": "smuggled"' });
  await w.press("Send", w.dialog);
  await w.sees("The body is not JSON", w.dialog);
  await w.fill({ Body: json });
  await w.confirm("Send", "Sent.");
  await w.sees(json);
  await w.page.getByRole("link", { name: "View" }).click();
  const shown = await w.page.locator("pre.body").innerText();
  assert.equal(shown.replace(/\s/g, ""), json.replace(/\s/g, ""));
  assert.equal(String(await download(w)), json);
});

scenario("bytes and huge bodies are shown in part, and downloaded whole", async (w) => {
  const bytes = Buffer.from(Array.from({ length: 5000 }, (_, index) => index % 256));
  const huge = '"\\\n'.repeat(1_000_000);
  const [binary, text] = await w.publish([
    { body_base64: bytes.toString("base64"), delay: "1h" },
    { body: huge, delay: "1h" },
  ]);
  await w.open("topics/orders/messages");
  await w.sees("Bytes · 4.9 KiB");
  await w.open(`topics/orders/messages/${binary.id}`);
  await w.sees("0040 40 41 42 43");
  assert.deepEqual(await download(w), bytes);
  await w.open(`topics/orders/messages/${text.id}`);
  await w.sees("Text · 2.9 MiB · only its start is shown");
  assert.ok((await w.page.locator("pre.body").innerText()).length < 40_000);
  assert.ok(String(await download(w)) === huge);
});

scenario("saving a form keeps what its fields cannot hold", async (w) => {
  const [schedule, group] = ["topics/orders/schedules/daily", "topics/orders/groups/billing"];
  const message = { body: "one\r\ntwo", key: "a\nb", headers: { "a:b": " c\nd" } };
  await w.api("PUT", schedule, { every: "1d", start_at: "2027-03-02T00:00:00.123Z", message });
  await w.api("PUT", group, { tags: ["a\nb"], jitter: 0, start: "2027-01-01T00:00:00.5Z" });
  for (const [path, place, opener] of [
    [schedule, "topics/orders/schedules", "Edit schedule"],
    [group, group, "Settings"],
  ]) {
    const before = await w.api("GET", path);
    await w.open(place);
    await w.press(opener);
    await w.confirm("Save", "Saved.");
    assert.deepEqual(await w.api("GET", path), before);
  }
});

test("a body passes through a reply and a request unchanged", () => {
  const bodies = [
    "0",
    "null",
    "-1.0E+3",
    '""',
    '"\\\\"',
    '"\\"body\\":"',
    "[]",
    '[ {"body" : "]}"} ]',
    '{"headers":{"body":1}}',
  ];
  for (const body of bodies) {
    const reply = `{"messages":[{"key":"body","headers":{"body":"}"},"body":${body}}],"next":null}`;
    const messages = [{ key: "body", headers: { body: "}" }, body }];
    assert.deepEqual(parseReply(reply), { messages, next: null });
    assert.equal(
      stringify({ message: { body: new Raw(body), key: undefined } }),
      `{"message":{"body":${body}}}`,
    );
    const laidOut = layOut(body).map((piece) => piece.text);
    assert.equal(laidOut.join("").replace(/\s/g, ""), body.replace(/\s/g, ""));
  }
});
