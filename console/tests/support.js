// A real server and a real browser for each test.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { launch, runLaterq, settled } from "../tools/browser.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Locator} Locator */

/** Only a broken test waits this long. */
const PATIENCE_MS = 60_000;
/** Where the test clock starts. It keeps running. */
const START = "2027-03-01T10:00:00Z";
export const ROOT_TOKEN = "root-secret";

const browser = await launch();
after(() => browser.close());

/**
 * Every scenario also fails on a script error, a breach of the content security policy, a browser
 * dialog or a request to another host. If it `isShared`, it has two nodes on one Redis.
 *
 * @param {string} name
 * @param {(world: World) => Promise<void>} play
 * @param {{ config?: string, isShared?: boolean, browser?: import("playwright-core").BrowserContextOptions }} [options]
 */
export function scenario(name, play, options = {}) {
  test(name, async (t) => {
    const folder = await mkdtemp(join(tmpdir(), "laterq-console-"));
    const config = `test_clock = true\nlog_level = "error"\n${options.config ?? ""}`;
    await writeFile(join(folder, "laterq.toml"), config);
    const context = await browser.newContext({
      locale: "en-US",
      timezoneId: "UTC",
      ...options.browser,
    });
    context.setDefaultTimeout(PATIENCE_MS);
    const world = new World(await context.newPage(), folder);
    t.after(async () => {
      await context.close();
      await world.stop();
      await rm(folder, { recursive: true });
    });
    await (options.isShared ? world.startTwoNodes() : world.start());
    if (!options.isShared) await world.api("POST", "clock", { set: START });
    await play(world).catch((error) => {
      throw world.faults.length > 0 ? new Error(world.faults.join("\n"), { cause: error }) : error;
    });
    assert.deepEqual(world.faults, []);
  });
}

export class World {
  /** @param {Page} page @param {string} folder */
  constructor(page, folder) {
    this.page = page;
    this.folder = folder;
    this.url = "http://127.0.0.1:0";
    this.stop = async () => {};
    /** @type {Awaited<ReturnType<typeof runLaterq>>[]} */
    this.nodes = [];
    this.dialog = page.getByRole("dialog");
    /** @type {string[]} */
    this.faults = [];
    page.on("pageerror", (error) => this.faults.push(`${error.stack}`));
    page.on("dialog", (dialog) => this.faults.push(`dialog: ${dialog.message()}`));
    page.on("console", (line) => {
      const isFault = line.type() === "error" && !line.text().startsWith("Failed to load resource");
      if (isFault) this.faults.push(line.text());
    });
    page.on("request", (request) => {
      const isOwn = request
        .url()
        .replace(/^blob:/, "")
        .startsWith(`${this.url}/`);
      if (!isOwn) this.faults.push(`request: ${request.url()}`);
    });
  }

  /** A later start is on the same port. */
  async start() {
    const [config, data] = ["laterq.toml", "data"].map((name) => join(this.folder, name));
    const listen = new URL(this.url).host;
    Object.assign(
      this,
      await runLaterq(["serve", "--config", config, "--data", data, "--listen", listen]),
    );
  }

  /** Behind a load balancer that sends each request to the next of `nodes`. */
  async startTwoNodes() {
    assert.ok(process.env.CONSOLE_REDIS_URL, "run `cargo xtask test console`, which starts Redis");
    const store = `${process.env.CONSOLE_REDIS_URL}?prefix=console-${randomUUID()}`;
    const args = ["serve", "--config", join(this.folder, "laterq.toml"), "--listen", "127.0.0.1:0"];
    let turn = 0;
    this.url = await serve((incoming, response) =>
      forward(this.nodes[turn++ % this.nodes.length].url + incoming.url, incoming, response),
    );
    this.stop = async () => {
      await Promise.all(this.nodes.map((node) => node.stop()));
    };
    this.nodes.push(await runLaterq(args, { LATERQ_STORE: store }));
    await this.api("POST", "clock", { set: START });
    this.nodes.push(await runLaterq(args, { LATERQ_STORE: store }));
  }

  /** Calls the API behind the console's back. @param {string} method @param {string} path @param {unknown} [body] */
  async api(method, path, body) {
    const response = await fetch(`${this.url}/v1/${path}`, {
      method,
      headers: { authorization: `Bearer ${ROOT_TOKEN}`, connection: "close" },
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
    const text = await response.text();
    assert.ok(response.ok, text);
    return text && JSON.parse(text);
  }

  /** @param {unknown} messages */
  publish(messages, topic = "orders") {
    return this.api("POST", `topics/${topic}/messages`, messages);
  }

  /** @param {string} query @returns {Promise<any[]>} */
  async messages(query, topic = "orders") {
    return (await this.api("GET", `topics/${topic}/messages?${query}`)).messages;
  }

  /** Has a group of `orders` take all that is ready, and settle it. @param {string} group @param {string} how */
  async consume(group, how, fields = {}) {
    const path = `topics/orders/groups/${group}`;
    const { messages } = await this.api("POST", `${path}/receive`, { max: 1000, wait: "60s" });
    const receipts = messages.map((/** @type {{ receipt: string }} */ it) => it.receipt);
    await this.api("POST", `${path}/${how}`, { receipts, ...fields });
  }

  /** @param {string} place What follows `#/`. */
  async open(place) {
    const target = `${this.url}/#/${place}`;
    if (this.page.url() === target) await this.page.reload();
    else if (this.page.url().startsWith(this.url)) await this.page.evaluate(follow, target);
    else await this.page.goto(target);
    await settled(this.page);
  }

  /** Has the page update at once, as it does for a viewer who returns to its tab. */
  update() {
    return this.page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  }

  /** Waits for a text to be on show. @param {string | RegExp} text @param {Page | Locator} [within] */
  sees(text, within = this.page) {
    return within.getByText(text).filter({ visible: true }).first().waitFor();
  }

  /** @param {string} name @param {Page | Locator} [within] */
  press(name, within = this.page) {
    return within.getByRole("button", { name, exact: true }).click();
  }

  /** @param {Record<string, string>} values By label. @param {Page | Locator} [within] */
  async fill(values, within = this.dialog) {
    for (const [label, value] of Object.entries(values)) {
      await within.getByLabel(label, { exact: true }).fill(value);
    }
  }

  /** Presses the dialog's button, and waits for its report. @param {string} verb @param {string | RegExp} report */
  async confirm(verb, report) {
    await this.press(verb, this.dialog);
    await this.dialog.waitFor({ state: "detached" });
    await this.sees(report, this.page.getByRole("status"));
  }

  /** Waits until the dialog warns of nothing. */
  isCalm() {
    return this.dialog.getByRole("alert").waitFor({ state: "detached" });
  }

  /** Waits until the page's table lists exactly these, by their first link. @param {string[]} names */
  lists(names) {
    const holds = (/** @type {string[]} */ names) => {
      const links = [...document.querySelectorAll("td.lead a")];
      return JSON.stringify(links.map((link) => link.textContent)) === JSON.stringify(names);
    };
    return this.until(holds, names);
  }

  /** @param {string | RegExp} text */
  row(text) {
    return this.page.getByRole("row").filter({ hasText: text });
  }

  /** Waits until a tile shows this. @param {string} name @param {string} value */
  counts(name, value) {
    return this.page
      .locator(`[data-count=${name}] .figure`)
      .getByText(value, { exact: true })
      .waitFor();
  }

  /**
   * Playwright's own `waitForFunction` evaluates text in the page, which the policy forbids.
   * @param {(argument: any) => boolean} holds @param {unknown} argument
   */
  async until(holds, argument) {
    const deadline = Date.now() + PATIENCE_MS;
    while (!(await this.page.evaluate(holds, argument))) {
      assert.ok(Date.now() < deadline, `it never came to be: ${JSON.stringify(argument)}`);
      await this.page.evaluate(() => new Promise(requestAnimationFrame));
    }
  }
}

/** Another web server on this machine. @param {import("node:http").RequestListener} answer */
export async function serve(answer) {
  const server = createServer(answer).listen(0, "127.0.0.1").unref();
  await once(server, "listening");
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}

/**
 * Passes a request on, as a proxy does.
 * @param {string} url @param {import("node:http").IncomingMessage} incoming
 * @param {import("node:http").ServerResponse} response
 */
export function forward(url, incoming, response) {
  const { method, headers } = incoming;
  const outgoing = request(url, { method, headers, agent: false }, (answer) => {
    answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers));
  });
  incoming.pipe(outgoing.on("error", () => response.destroy()));
}

/** The server gets the request, and the page no answer. @param {import("playwright-core").Route} route */
export async function loseReply(route) {
  await route.fetch();
  await route.abort();
}

/** Runs in the page, and returns once the console has heard of the new address. @param {string} url */
function follow(url) {
  return new Promise((resolve) => {
    addEventListener("hashchange", () => resolve(null), { once: true });
    location.href = url;
  });
}
