// The official TypeScript MCP client, holding one session. Each line of stdin is a request, and
// each line of stdout is its outcome.
//
//   node client.ts http URL TOKEN
//   node client.ts stdio COMMAND [ARGUMENT]...

import { createInterface } from "node:readline";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import {
  StreamableHTTPClientTransport,
  StreamableHTTPError,
} from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import {
  CallToolResultSchema,
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  McpError,
} from "@modelcontextprotocol/sdk/types.js";

type Request =
  | { do: "list" }
  | { do: "call" | "task"; name: string; arguments: Record<string, unknown> };

async function perform(client: Client, request: Request): Promise<object> {
  if (request.do === "list") {
    return client.listTools();
  }
  const params = { name: request.name, arguments: request.arguments };
  if (request.do === "task") {
    const steps: string[] = [];
    const options = { task: { ttl: 60_000 } };
    const stream = client.experimental.tasks.callToolStream(params, CallToolResultSchema, options);
    for await (const step of stream) {
      steps.push(step.type);
      if (step.type === "error") throw step.error;
      if (step.type === "result") return { result: step.result, steps };
    }
    throw new Error("the task ended without a result");
  }
  const progress: number[] = [];
  const result = await client.callTool(params, undefined, {
    onprogress: (step) => progress.push(step.progress),
  });
  return { result, progress };
}

function refusal(error: unknown): object {
  if (error instanceof McpError || error instanceof StreamableHTTPError) {
    return { refused: { code: error.code, message: error.message } };
  }
  throw error;
}

function transport([kind, target, ...rest]: string[]): Transport {
  if (target === undefined) {
    throw new Error("usage: node client.ts http URL TOKEN | stdio COMMAND [ARGUMENT]...");
  }
  if (kind === "stdio") {
    const env = process.env as Record<string, string>;
    return new StdioClientTransport({ command: target, args: rest, env });
  }
  const requestInit = { headers: { authorization: `Bearer ${rest.join("")}` } };
  return new StreamableHTTPClientTransport(new URL(target), { requestInit });
}

// What Mesh declares to a server, which may list more tools for it.
const capabilities = { elicitation: { form: {}, url: {} }, sampling: {} };
const client = new Client({ name: "mesh-interop", version: "1" }, { capabilities });
client.setRequestHandler(ElicitRequestSchema, () => ({
  action: "accept",
  content: { name: "alice" },
}));
client.setRequestHandler(CreateMessageRequestSchema, () => ({
  role: "assistant",
  model: "scripted",
  content: { type: "text", text: "alice's model" },
}));
await client.connect(transport(process.argv.slice(2)));

for await (const line of createInterface({ input: process.stdin })) {
  const outcome = await perform(client, JSON.parse(line) as Request).catch(refusal);
  console.log(JSON.stringify(outcome));
}
await client.close();
