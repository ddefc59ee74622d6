// Tokens, roles, other sites, proxies, and a server or store that is away.

import assert from "node:assert/strict";
import { forward, ROOT_TOKEN, scenario, serve } from "./support.js";

/** It accepts connections, but is no Redis. */
const brokenBroker = (await serve((_, response) => response.end())).replace("http", "redis");

const WITH_TOKENS = {
  config: `
    token = "${ROOT_TOKEN}"
    [[tokens]]
    token = "shop"
    roles = ["read"]
    topics = ["orders*"]
    [[tokens]]
    token = "shop"
    roles = ["publish"]
    topics = ["orders.eu"]
    [[tokens]]
    token = "sender"
    roles = ["publish"]
    topics = ["orders"]`,
};

/** @param {import("./support.js").World} w @param {string} token */
async function signIn(w, token) {
  await w.fill({ Token: token }, w.page);
  await w.press("Sign in");
}

scenario(
  "signing in leads to the page that was asked for, and signing out forgets the token",
  async (w) => {
    await w.publish({ key: "A-1001", delay: "1h" });
    await w.open("topics/orders/messages");
    assert.equal(await w.page.getByRole("alert").count(), 0);
    for (const wrong of ["令牌", "guess"]) {
      await signIn(w, wrong);
      await w.sees("The server does not know this token.");
    }
    await signIn(w, ROOT_TOKEN);
    await w.lists(["A-1001"]);
    await w.page.reload();
    await w.lists(["A-1001"]);
    const kept = () =>
      w.page.evaluate(() => [sessionStorage.length, localStorage.length, document.cookie]);
    assert.deepEqual(await kept(), [1, 0, ""]);

    await w.press("Preferences");
    await w.press("Sign out");
    await w.sees("This server needs a token");
    assert.deepEqual(await kept(), [0, 0, ""]);
    await w.page.getByLabel("Stay signed in").check();
    await signIn(w, ROOT_TOKEN);
    await w.lists(["A-1001"]);
    assert.deepEqual(await kept(), [0, 1, ""]);
  },
  WITH_TOKENS,
);

scenario(
  "signing out in another tab closes the dialog in this one",
  async (w) => {
    await w.publish({ key: "A-1001", delay: "1h" });
    await w.open("topics/orders/messages");
    await w.page.getByLabel("Stay signed in").check();
    await signIn(w, ROOT_TOKEN);
    await w.press("Cancel message");
    await w.sees("Cancel A-1001?");
    const other = await w.page.context().newPage();
    await other.goto(w.url);
    await w.press("Preferences", other);
    await w.press("Sign out", other);
    await w.page.bringToFront();
    await w.update();
    await w.sees("This server needs a token");
    assert.doesNotMatch(await w.page.locator("body").innerText(), /A-1001/);
  },
  WITH_TOKENS,
);

scenario(
  "a token sees only its topics, and is offered only what its roles allow there",
  async (w) => {
    const [{ id }] = await w.publish([{ delay: "1h" }, {}]);
    await w.consume("billing", "nack", { dead: true });
    await w.api("PUT", "topics/orders/schedules/daily", { every: "1d" });
    const european = await w.publish({ delay: "1h" }, "orders.eu");
    await w.publish({}, "payroll");
    await w.open("");
    await signIn(w, "shop");
    await w.lists(["orders", "orders.eu"]);

    const offers = {
      "": ["Send message"],
      "topics/orders": [],
      "topics/orders/messages": ["Search", "Reload the list"],
      [`topics/orders/messages/${id}`]: ["Copy", "Download the body", "Copy the id"],
      "topics/orders/groups/billing": ["Filter"],
      "topics/orders/schedules": [],
      "topics/orders.eu": ["Send message", "Copy"],
      [`topics/orders.eu/messages/${european.id}`]: [
        "Cancel message",
        "Reschedule",
        "Deliver now",
        "Copy",
        "Download the body",
        "Copy the id",
      ],
    };
    for (const [place, expected] of Object.entries(offers)) {
      await w.open(place);
      const buttons = w.page.locator("main button");
      assert.deepEqual(
        await buttons.evaluateAll((all) => all.map((it) => it.ariaLabel ?? it.textContent)),
        expected,
        place,
      );
    }
    await w.open("topics/payroll");
    await w.sees('lacks the role `read` on topic "payroll"');
  },
  WITH_TOKENS,
);

scenario(
  "a token that may only publish can send, and nothing else",
  async (w) => {
    await w.open("");
    await signIn(w, "sender");
    await w.sees("This token cannot read");
    await w.press("Send message");
    await w.fill({ Topic: "payroll" });
    await w.press("Send", w.dialog);
    await w.sees("lacks the role `publish`", w.dialog);
    await w.fill({ Topic: "orders" });
    await w.confirm("Send", "Sent.");
    assert.equal((await w.messages("")).length, 1);
  },
  WITH_TOKENS,
);

scenario("another site can neither post a form to the server nor frame the console", async (w) => {
  const html = `<iframe src="${w.url}/"></iframe>
    <form method="post" enctype="text/plain" action="${w.url}/v1/topics/orders/messages">
      <input name='{"body": "' value='"}'><button>Post</button>
    </form>`;
  const site = await serve((_, response) =>
    response.setHeader("content-type", "text/html").end(html),
  );
  const visitor = await w.page.context().newPage();
  const refusal = visitor.waitForEvent("console", (line) =>
    line.text().includes("frame-ancestors"),
  );
  await visitor.goto(site);
  await refusal;
  await w.press("Post", visitor);
  await w.sees("is another web site", visitor);
  assert.deepEqual((await w.api("GET", "topics")).topics, []);
});

scenario(
  "the console works under a proxy's path, and says when the proxy has lost it",
  async (w) => {
    await w.publish({ key: "A-1001", delay: "1h" });
    const laterq = w.url;
    let isCut = false;
    w.url = await serve((incoming, response) => {
      const path = incoming.url?.match(/^\/queue(\/.*)/)?.[1];
      if (!path || isCut) return response.writeHead(502).end("Bad Gateway");
      forward(laterq + path, incoming, response);
    });
    await w.page.goto(`${w.url}/queue/#/topics/orders/messages`);
    await w.press("Cancel message");
    await w.confirm("Cancel message", "Cancelled.");
    await w.sees(`--url ${w.url}/queue`);
    isCut = true;
    await w.sees("HTTP 502");
  },
);

scenario("a server that goes away is named as the cause, and its return is noticed", async (w) => {
  await w.publish({ delay: "1h" });
  await w.open("topics/orders");
  await w.stop();
  await w.sees("The server cannot be reached");
  await w.sees(/This page shows how things stood at 10:0\d:\d\d/);
  await w.counts("scheduled", "1");
  await w.open("");
  await w.sees("goes on when the server is back");
  await w.start();
  await w.lists(["orders"]);
  assert.equal(await w.page.getByRole("alert").count(), 0);
});

scenario("a store that is away is told apart from a server that is", async (w) => {
  await w.publish({ delay: "1h" });
  await w.open("");
  const json = { code: "unavailable", detail: "cannot reach Redis" };
  const problem = { status: 503, contentType: "application/problem+json", json };
  await w.page.route(/v1\/topics/, (route) => route.fulfill(problem));
  await w.sees("The store is not available");
  await w.sees("cannot reach Redis");
  await w.page.unrouteAll();
  await w.page.getByRole("alert").waitFor({ state: "detached" });
});

scenario(
  "a bridge that is down is shown with its reason",
  async (w) => {
    await w.open("");
    await w.sees("Bridge down");
    const row = w.page.getByRole("row").filter({ hasText: "forwarded" });
    assert.match(await row.innerText(), /Down\s+0 forwarded · 0 failures\s+\S+/);
  },
  {
    config: `[[bridge]]\nkind = "redis"\nurl = "${brokenBroker}"\ntopic = "orders"\ntarget = "list:orders"`,
  },
);

scenario("an address that names nothing says so, and calls no other route", async (w) => {
  /** @type {string[]} */
  const calls = [];
  await w.open("topics/absent");
  await w.sees("topic `absent`");
  w.page.on("request", (request) => calls.push(request.url()));
  for (const place of ["topics/../groups/backup", "topics/..%2Fbackup", "nothing"]) {
    await w.open(place);
    await w.sees("Not found");
  }
  assert.deepEqual(
    calls.filter((url) => url.includes("backup")),
    [],
  );
});
