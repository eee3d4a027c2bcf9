// server-everything listens on every interface and has no setting for it. Loaded first, this keeps
// its tools, which read the environment and fetch URLs, on loopback.

import http from "node:http";
import net from "node:net";

Object.assign(http.Server.prototype, {
  listen(this: http.Server, port: string, ready: () => void) {
    const address = { host: "127.0.0.1", port: Number(port) };
    return net.Server.prototype.listen.call(this, address, ready);
  },
});
