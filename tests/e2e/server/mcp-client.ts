// Drives the `piflowctl` named by the first argument, in the project that mcp.rs sets up.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

interface Result {
  error: string;
  ok: boolean;
  run: string;
  folder: string;
  status: string;
  runs: { run: string }[];
  questions: { prompt: string }[];
  sources: {
    name: string;
    runnable: boolean;
    diagnostics: { line: number }[];
  }[];
}

const command = process.argv[2] ?? assert.fail("name the piflowctl to drive");

async function connect(): Promise<Client> {
  const connected = new Client({ name: "test", version: "1" });
  await connected.connect(new StdioClientTransport({ command, args: ["mcp"] }));
  return connected;
}

let client = await connect();

async function call(
  name: string,
  args: Record<string, unknown>,
  isError = false,
): Promise<Result> {
  const result = await client.callTool({ name, arguments: args });
  assert.equal(result.isError ?? false, isError, JSON.stringify(result));
  return result.structuredContent as Result;
}

const follow = (run: string) => call("get_run", { run, wait_seconds: 50 });

const { tools } = await client.listTools();
assert.deepEqual(
  tools.map((tool) => tool.name),
  ["list", "check", "start", "get_run", "list_runs", "cancel_run"],
);
assert.deepEqual(
  tools
    .filter((tool) => tool.annotations?.readOnlyHint)
    .map((tool) => tool.name),
  ["list", "get_run", "list_runs"],
);
const { sources } = await call("list", {});
assert.deepEqual(
  sources.map((source) => `${source.name} ${source.runnable}`),
  ["workflow.demo true", "flow.broken false", "flow.main true"],
);
const broken = await call("check", { name: "broken" });
assert.deepEqual(
  [broken.ok, broken.sources[0]?.diagnostics[0]?.line],
  [false, 2],
);

assert.match(
  (await call("start", { name: "main" }, true)).error,
  /`n` is required/,
);
const flow = await call("start", {
  name: "main",
  input: { n: "from an agent" },
});
assert.equal((await follow(flow.run)).status, "completed");

const cancelled = await call("start", { name: "demo" });
await call("cancel_run", { run: cancelled.run });
assert.equal((await follow(cancelled.run)).status, "cancelled");

const { run } = await call("start", { name: "demo" });
try {
  const asking = await follow(run);
  assert.deepEqual(
    [asking.status, asking.questions[0]?.prompt],
    ["awaiting-input", "Ship it?"],
  );
  await assert.rejects(
    client.callTool({ name: "reply", arguments: { run, value: "yes" } }),
  );

  // The run outlives the agent's session, and goes on when a person answers.
  await client.close();
  client = await connect();
  execFileSync(command, ["reply", asking.folder, "ask", "yes"]);
  assert.equal((await follow(run)).status, "completed");
  assert.equal((await call("list_runs", {})).runs.length, 3);
} finally {
  await client.callTool({ name: "cancel_run", arguments: { run } });
  await client.close();
}
