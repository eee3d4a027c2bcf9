// The official TypeScript MCP client, holding one session. Each line of stdin is a request, and
// each line of stdout is its outcome.
//
//   node client.ts URL TOKEN

import { createInterface } from "node:readline";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import {
  StreamableHTTPClientTransport,
  StreamableHTTPError,
} from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { McpError } from "@modelcontextprotocol/sdk/types.js";

type Request =
  | { do: "list" }
  | { do: "call"; name: string; arguments: Record<string, unknown> };

async function perform(client: Client, request: Request): Promise<object> {
  if (request.do === "list") {
    return client.listTools();
  }
  const progress: number[] = [];
  const result = await client.callTool(
    { name: request.name, arguments: request.arguments },
    undefined,
    { onprogress: (step) => progress.push(step.progress) },
  );
  return { result, progress };
}

function refusal(error: unknown): object {
  if (error instanceof McpError || error instanceof StreamableHTTPError) {
    return { refused: { code: error.code, message: error.message } };
  }
  throw error;
}

const [url, token] = process.argv.slice(2);
if (url === undefined || token === undefined) {
  throw new Error("usage: node client.ts URL TOKEN");
}

const client = new Client({ name: "mesh-interop", version: "1" });
const requestInit = { headers: { authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));

for await (const line of createInterface({ input: process.stdin })) {
  const outcome = await perform(client, JSON.parse(line) as Request).catch(refusal);
  console.log(JSON.stringify(outcome));
}
await client.close();
