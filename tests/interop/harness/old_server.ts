// A server on the official TypeScript SDK's 1.x line, which knows no revision after 2025-11-25.
//
//   node old_server.ts            on stdio
//   node old_server.ts --http     on loopback, at the port in PORT

import { randomUUID } from "node:crypto";
import { readdir, writeFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import type { RequestHandlerExtra } from "@modelcontextprotocol/sdk/shared/protocol.js";
import {
  type CallToolResult,
  CreateMessageResultSchema,
  ElicitResultSchema,
  type ServerNotification,
  type ServerRequest,
} from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

type Call = RequestHandlerExtra<ServerRequest, ServerNotification>;

function say(text: string): CallToolResult {
  return { content: [{ type: "text", text }] };
}

async function askName(call: Call, message: string): Promise<string> {
  const requestedSchema = { type: "object", properties: { name: { type: "string" } } } as const;
  const params = { message, requestedSchema };
  const answer = await call.sendRequest({ method: "elicitation/create", params }, ElicitResultSchema);
  return answer.action === "accept" ? String(answer.content?.name) : "nobody";
}

// Waits for the other of two callers. It goes through files, since they may be in two processes.
async function meet(call: Call, folder: string, stage: string, who: string): Promise<void> {
  await writeFile(join(folder, `${who}.${stage}`), "");
  while ((await readdir(folder)).filter((name) => name.endsWith(stage)).length < 2) {
    await setTimeout(20, undefined, { signal: call.signal });
  }
}

function build(): McpServer {
  const server = new McpServer({ name: "old", version: "1" }, { capabilities: { logging: {} } });
  server.registerTool("elicit", {}, async (call) => say(`Hello, ${await askName(call, "Who?")}`));

  server.registerTool("sample", {}, async (call) => {
    const message = { role: "user", content: { type: "text", text: "Who?" } } as const;
    const params = { messages: [message], maxTokens: 10 };
    const request = { method: "sampling/createMessage", params } as const;
    const { content } = await call.sendRequest(request, CreateMessageResultSchema);
    return say(`Hello, ${content.type === "text" ? content.text : content.type}`);
  });

  const inputSchema = { who: z.string(), folder: z.string() };
  server.registerTool("overlap", { inputSchema }, async ({ who, folder }, call) => {
    await meet(call, folder, "began", who);
    const progressToken = call._meta?.progressToken ?? "none";
    await call.sendNotification({
      method: "notifications/progress",
      params: { progressToken, progress: 1, message: `progress for ${who}` },
    });
    await call.sendNotification({
      method: "notifications/message",
      params: { level: "error", data: `log for ${who}` },
    });
    const name = await askName(call, `question for ${who}`).catch(() => "nobody");
    await meet(call, folder, "asked", who);
    return say(`answered by ${name}`);
  });

  server.registerTool("hang", { inputSchema: { folder: z.string() } }, async ({ folder }, call) => {
    const cancelled = new Promise((resolve) => {
      call.signal.addEventListener("abort", resolve);
    });
    await writeFile(join(folder, "began"), "");
    await cancelled;
    await writeFile(join(folder, "cancelled"), "");
    return say("cancelled");
  });
  return server;
}

const sessions = new Map<unknown, StreamableHTTPServerTransport>();

async function handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
  let transport = sessions.get(request.headers["mcp-session-id"]);
  if (transport === undefined) {
    transport = new StreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => {
        if (transport) sessions.set(id, transport);
      },
    });
    await build().connect(transport);
  }
  await transport.handleRequest(request, response);
}

if (process.argv.includes("--http")) {
  const server = createServer((request, response) => void handle(request, response));
  server.listen(Number(process.env.PORT), "127.0.0.1");
} else {
  await build().connect(new StdioServerTransport());
}
