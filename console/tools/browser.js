// Chromium and the laterq binary, as the tests and the tools start them.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

/** Starts the browser that `CHROMIUM` names, or else the `chromium` on the path. */
export function launch() {
  const onPath = (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!executablePath) throw new Error("Install chromium, or set CHROMIUM to a browser.");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * Runs a server until it prints its URL.
 * @param {string[]} args @param {Record<string, string>} [variables]
 */
export async function runLaterq(args, variables = {}) {
  const child = spawnLaterq(args, variables);
  await once(child, "spawn");
  const ended = once(child, "exit");
  async function stop() {
    child.kill();
    await ended;
  }
  for await (const line of createInterface(child.stdout)) {
    const url = /http:\/\/[\d.:]+/.exec(line)?.[0];
    if (url) return { url, stop };
  }
  throw new Error(`laterq ${args.join(" ")} ended without a URL`);
}

/** @param {string[]} args */
export async function runToEnd(args) {
  const child = spawnLaterq(args, {});
  child.stdout.resume();
  const [code] = await once(child, "exit");
  if (code !== 0) throw new Error(`laterq ${args.join(" ")} ended with ${code}`);
}

/** Returns once a page of the console has loaded. @param {import("playwright-core").Page} page */
export function settled(page) {
  return page.locator('main[aria-busy="false"]').waitFor();
}

/**
 * Starts the binary that `LATERQ_BINARY` names, or else the debug build.
 * @param {string[]} args @param {Record<string, string>} variables
 */
function spawnLaterq(args, variables) {
  const debugBuild = fileURLToPath(new URL("../../target/debug/laterq", import.meta.url));
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("LATERQ_"));
  return spawn(process.env.LATERQ_BINARY ?? debugBuild, args, {
    env: { ...Object.fromEntries(inherited), ...variables },
    stdio: ["ignore", "pipe", "inherit"],
  });
}
