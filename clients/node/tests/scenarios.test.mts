import assert from "node:assert/strict";
import { test } from "node:test";
import { PACKAGE, run } from "./support.mjs";

test("the shared scenarios pass", async () => {
  const runner = ["python3", "-B", "../scenarios/run.py"];
  const report = await run(PACKAGE, [...runner, "--", process.execPath, "build/driver.mjs"]);
  assert.match(report, /^(\d+) of \1 scenarios passed$/m);
});
