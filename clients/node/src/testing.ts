import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { Client } from "./client.js";

const START_TIMEOUT_MS = 60_000;

/** A laterq process with a test clock, on a free port and an empty folder. */
export interface TestServer {
  url: string;
  /** It has no token. Its `advanceClock` makes what the clock passes due. */
  client: Client;
  /** Ends the process and removes the folder, as the end of this process does too. */
  stop(): Promise<void>;
}

/**
 * Runs `laterq serve` with these further flags. The program is the one that `LATERQ_BINARY` names,
 * or else `laterq` on the PATH.
 */
export async function startServer(...flags: string[]): Promise<TestServer> {
  const folder = mkdtempSync(join(tmpdir(), "laterq-"));
  // A LATERQ_STORE in the developer's shell must not point a test at real data.
  const variables = Object.entries(process.env).filter(([name]) => !name.startsWith("LATERQ_"));
  const child = spawn(
    process.env.LATERQ_BINARY || "laterq",
    ["serve", "--test-clock", "--listen", "127.0.0.1:0", "--data", folder, ...flags],
    { env: Object.fromEntries(variables), stdio: ["ignore", "pipe", "pipe"] },
  );
  let log = "";
  child.stderr.on("data", (chunk) => {
    log += chunk;
  });
  child.on("error", (error) => {
    log += `${error.message}; put laterq on the PATH, or name it in LATERQ_BINARY`;
  });
  const closed = new Promise<void>((resolve) => child.on("close", () => resolve()));
  const handles = [child, child.stdout as Socket, child.stderr as Socket];
  const kill = () => child.kill("SIGKILL");
  const remove = () => {
    kill();
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  };
  process.on("exit", remove);
  const stop = async () => {
    for (const handle of handles) handle.ref();
    kill();
    await closed;
    process.off("exit", remove);
    remove();
  };

  const timer = setTimeout(kill, START_TIMEOUT_MS);
  const lines = createInterface(child.stdout);
  const line = await Promise.race([new Promise((resolve) => lines.once("line", resolve)), closed]);
  clearTimeout(timer);
  const url = /^laterq listening on (\S+)$/.exec(String(line))?.[1];
  if (!url) {
    await stop();
    throw new Error(`laterq did not start:\n${log}`);
  }
  // A server that a test forgets must not keep its process alive.
  for (const handle of handles) handle.unref();
  return { url, client: new Client(url), stop };
}
