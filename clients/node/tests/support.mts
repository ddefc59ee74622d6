import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import type { AddressInfo, Server } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { fileURLToPath } from "node:url";
import { startServer, type TestServer } from "laterq/testing";

/** The folder `clients/node`. */
export const PACKAGE = fileURLToPath(new URL("..", import.meta.url));

export async function serverFor(t: TestContext, ...flags: string[]): Promise<TestServer> {
  const server = await startServer(...flags);
  t.after(server.stop);
  return server;
}

export function folderFor(t: TestContext): string {
  const folder = mkdtempSync(join(tmpdir(), "laterq-node-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

/** Gives the free port on which the server listens until the test ends. */
export async function listen(t: TestContext, server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  return (server.address() as AddressInfo).port;
}

export async function collect<T>(entries: AsyncIterable<T>): Promise<T[]> {
  const all = [];
  for await (const entry of entries) all.push(entry);
  return all;
}

/** Gives the standard output of a command that succeeds. */
export function run(
  cwd: string,
  [program = "", ...args]: string[],
  variables = {},
): Promise<string> {
  // What npm and the test runner tell their own children is not in a user's shell.
  const inherited = Object.entries(process.env).filter(([name]) => !/^(npm_|NODE_TEST)/.test(name));
  const env = { ...Object.fromEntries(inherited), ...variables };
  return new Promise((resolve, reject) => {
    execFile(program, args, { cwd, env, timeout: 600_000 }, (error, stdout) => {
      if (error) reject(new Error(`${error.message}\n${stdout}`));
      else resolve(stdout);
    });
  });
}
