// Gives pi the tools that the engine serves on a socket. The engine writes both this file and
// `tools.json` into the agent's private folder.

import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { json } from "node:stream/consumers";

/** @typedef {{ name: string, description: string, inputSchema: object }} Tool */
/** @typedef {{ content: { type: "text", text: string }[], isError: boolean }} Result */

/** @type {{ socket: string, tools: Tool[] }} */
const bridge = JSON.parse(
  readFileSync(new URL("tools.json", import.meta.url), "utf8"),
);

/**
 * @param {string} name
 * @param {unknown} args
 * @param {AbortSignal | undefined} signal
 */
async function call(name, args, signal) {
  const params = { name, arguments: args };
  const request = { jsonrpc: "2.0", id: 1, method: "tools/call", params };
  const socket = connect({ path: bridge.socket, signal });
  socket.end(`${JSON.stringify(request)}\n`);
  return /** @type {{ result: Result }} */ (await json(socket)).result;
}

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default function registerTools(pi) {
  for (const { name, description, inputSchema } of bridge.tools) {
    pi.registerTool({
      name,
      label: name,
      description,
      parameters: inputSchema,
      async execute(_id, args, signal) {
        const result = await call(name, args, signal);
        const terminate = name === "submit_result" && !result.isError;
        return { ...result, details: terminate ? args : {}, terminate };
      },
    });
  }
}
