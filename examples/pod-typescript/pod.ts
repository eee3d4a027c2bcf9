// A pod on the stock SignalR client: an ordinary MCP server, whose transport is Core's hub.
//
//   mesh pod provision --name greeter --grant-group GROUP
//   npm install && MESH_URL=https://… MESH_POD_TOKEN=pia_pod_… npm start

import { HubConnectionBuilder, LogLevel } from "@microsoft/signalr";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import type { JSONRPCMessage } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";

const { MESH_URL, MESH_POD_TOKEN } = process.env;
if (!MESH_URL || !MESH_POD_TOKEN) throw new Error("Set MESH_URL and MESH_POD_TOKEN");

const greet = { description: "Greets someone by name", inputSchema: z.object({ name: z.string() }) };

// The card only advertises. What can be called is what the server lists.
const card = {
  podId: "greeter-pod",
  tools: [{ ...greet, name: "greet", inputSchema: z.toJSONSchema(greet.inputSchema) }],
};

function greeter(): McpServer {
  const server = new McpServer({ name: card.podId, version: "0.1.0" });
  server.registerTool("greet", greet, ({ name }, { _meta }) => {
    // Only Core can set this. It says who is calling, and grants nothing.
    const user = _meta?.["pia.user"];
    if (typeof user !== "string") throw new Error("the call names no user");
    return { content: [{ type: "text", text: `Hello, ${name}, from the user ${user}` }] };
  });
  return server;
}

const hub = new HubConnectionBuilder()
  .withUrl(`${MESH_URL}/hubs/pod-uplink`, { accessTokenFactory: () => MESH_POD_TOKEN })
  .withAutomaticReconnect({
    // For ever and with jitter, unless Core refuses the token.
    nextRetryDelayInMilliseconds: ({ retryReason }) =>
      retryReason.message.includes("Status code '401'") ? null : Math.random() * 5000,
  })
  .configureLogging(LogLevel.Warning)
  .build();

// Core opens sessions, and each gets a server of its own.
const sessions = new Map<number, Transport>();

hub.on("Open", (id: number) => {
  const transport: Transport = {
    start: () => Promise.resolve(),
    send: (message, options) => hub.send("Mcp", id, message, options?.relatedRequestId ?? null),
    close: () => hub.send("Close", id, "the server closed the session"),
  };
  sessions.set(id, transport);
  void greeter().connect(transport);
});
hub.on("Mcp", (id: number, message: JSONRPCMessage) => {
  sessions.get(id)?.onmessage?.(message);
});
hub.on("Close", forget);

function forget(id: number): void {
  sessions.get(id)?.onclose?.();
  sessions.delete(id);
}

interface Registered {
  connector: string;
  problems: { rule: string; message: string; fix: string }[];
}

async function register(): Promise<void> {
  const { connector, problems } = await hub.invoke<Registered>("Register", card);
  console.log(`Connected as ${connector}`);
  for (const { rule, message, fix } of problems) console.warn(`[${rule}] ${message}. Fix: ${fix}.`);
}

// Sessions and the card last as long as one connection.
hub.onreconnecting(() => {
  for (const id of sessions.keys()) forget(id);
});
hub.onreconnected(() => void register().catch(console.error));
hub.onclose((error) => {
  console.error(`Core refused this pod: ${error?.message ?? "its token is no longer valid"}`);
  process.exit(1);
});

// Drain completes once the calls under way have finished.
for (const signal of ["SIGINT", "SIGTERM"]) {
  process.once(signal, () => void hub.invoke("Drain").finally(() => process.exit(0)));
}

await hub.start();
await register();
