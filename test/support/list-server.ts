import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { onTestFinished } from "vitest";

/** An HTTP server on loopback, until the test ends. Assign to `respond` to change its answers. */
export async function listServer(respond: RequestListener) {
  const server = createServer((request, response) => {
    handle.requests.push(request.headers);
    handle.respond(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const handle = { url, respond, requests: [] as IncomingHttpHeaders[] };
  return handle;
}

export const answer =
  (status: number, body = "", headers = {}): RequestListener =>
  (_, response) =>
    response.writeHead(status, headers).end(body);
