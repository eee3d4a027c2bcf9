// Adds a bearer token for a client that cannot send one, and changes nothing else: Host and Origin
// reach Core as the client wrote them.
//
//   PORT=… CORE=URL TOKEN=… node token_proxy.ts

import { createServer, request as send } from "node:http";
import { pipeline } from "node:stream";

const { PORT, CORE = "", TOKEN = "" } = process.env;
const { hostname, port } = new URL(CORE);

createServer((request, response) => {
  const headers = { ...request.headers, authorization: `Bearer ${TOKEN}` };
  const { method, url: path } = request;
  const onward = send({ hostname, port, method, path, headers, agent: false }, (answer) => {
    response.writeHead(answer.statusCode ?? 502, answer.headers).flushHeaders();
    pipeline(answer, response, () => undefined);
  });
  onward.on("error", () => response.destroy());
  // Closing a stream is how a client of 2026-07-28 cancels.
  response.on("close", () => onward.destroy());
  request.pipe(onward);
}).listen(Number(PORT), "127.0.0.1");
