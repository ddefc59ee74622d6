// Measures how long each page of the console takes to open, on a running server. It only reads.
// Usage: [LATERQ_TOKEN=...] node tools/open-times.js URL [TOPIC] [RUNS]

import { launch } from "./browser.js";

const [address, chosenTopic, runs = "9"] = process.argv.slice(2);
if (!address) throw new Error("Usage: node tools/open-times.js URL [TOPIC] [RUNS]");
const url = address.replace(/\/$/, "");
const token = process.env.LATERQ_TOKEN;

const topic = await largestTopic();
const places = await placesOf(topic);
const browser = await launch();
try {
  console.log(`${topic.name}: ${topic.scheduled.toLocaleString("en")} scheduled.`);
  console.log(`Milliseconds until the page is painted with its data: median (most) of ${runs}.\n`);
  console.log("| Page | By a link | Reloaded | First visit |\n|---|--:|--:|--:|");
  for (const [name, place] of Object.entries(places)) {
    const times = [];
    for (let run = 0; run < Number(runs); run += 1) times.push(await measure(place));
    const columns = [
      times.map((it) => it.link),
      times.map((it) => it.reload),
      times.map((it) => it.first),
    ];
    console.log(`| ${name} | ${columns.map(summary).join(" | ")} |`);
  }
} finally {
  await browser.close();
}

/** @param {string} path */
async function get(path) {
  const headers = new Headers(token ? { authorization: `Bearer ${token}` } : {});
  const response = await fetch(`${url}/v1/${path}`, { headers });
  if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
  return response.json();
}

/** @returns {Promise<Topic>} */
async function largestTopic() {
  if (chosenTopic) return get(`topics/${chosenTopic}`);
  /** @type {Topic[]} */
  const topics = (await get("topics?limit=1000")).topics;
  if (topics.length === 0) throw new Error("The server has no topic.");
  return topics.sort((one, other) => other.scheduled - one.scheduled)[0];
}

/** @param {Topic} topic */
async function placesOf({ name, groups }) {
  const base = `topics/${name}`;
  /** @type {Message | undefined} */
  const message = (await get(`${base}/messages?state=scheduled&limit=1`)).messages[0];
  if (!message) throw new Error(`Nothing is scheduled in ${name}.`);
  /** @type {{ from: string, count: number }[]} */
  const buckets = (await get(`${base}/forecast?span=365d&step=1h`)).buckets;
  const from = buckets.findLast((bucket) => bucket.count > 0)?.from ?? message.due_at;
  const key = encodeURIComponent(message.key ?? message.id);
  return {
    Overview: "",
    Topic: base,
    Messages: `${base}/messages`,
    "Search by key": `${base}/messages?key=${key}`,
    "Search by time, at the far end": `${base}/messages?from=${from}`,
    "Search by a tag that none has": `${base}/messages?tag=no-such-tag`,
    "Search in all topics": `find?q=${key}`,
    Message: `${base}/messages/${message.id}`,
    ...(groups[0] && { Group: `${base}/groups/${groups[0].name}` }),
    Schedules: `${base}/schedules`,
  };
}

/** Opens a place with an empty cache, reloads it, and comes to it by a link. @param {string} place */
async function measure(place) {
  const context = await browser.newContext();
  await context.addInitScript(watchPaints, token);
  const page = await context.newPage();
  const painted = () => page.evaluate(() => Reflect.get(window, "painted"));
  const follow = (/** @type {string} */ link) =>
    page.evaluate((link) => Reflect.get(window, "follow")(link), link);
  // Starting a renderer is the browser's cost, not the page's.
  await page.goto(`${url}/healthz`);
  await page.goto(`${url}/#/${place}`);
  const first = await painted();
  await page.reload();
  const reload = await painted();
  await follow("#/no/such/page");
  const link = await follow(`#/${place}`);
  if (await page.locator(".trouble, .sign-in").count()) throw new Error(`${place} did not open`);
  await context.close();
  return { first, reload, link };
}

/** Runs in the page. @param {string | undefined} token */
function watchPaints(token) {
  if (token) sessionStorage.setItem("laterq.token", token);
  const nextPaint = () => {
    const old = document.querySelector("main");
    return new Promise((resolve) => {
      const observer = new MutationObserver(() => {
        if (document.querySelector("main") === old) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
      });
      observer.observe(document, { childList: true, subtree: true });
    });
  };
  const follow = async (/** @type {string} */ link) => {
    const [began, painted] = [performance.now(), nextPaint()];
    location.hash = link;
    return (await painted) - began;
  };
  Object.assign(window, { painted: nextPaint(), follow });
}

/** @param {number[]} times */
function summary(times) {
  const sorted = times.map(Math.round).sort((one, other) => one - other);
  return `${sorted[sorted.length >> 1]} (${sorted.at(-1)})`;
}
