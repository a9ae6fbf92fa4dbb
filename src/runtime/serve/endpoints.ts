import { once } from "node:events";
import { createServer, type Server } from "node:http";
import { messageOf, UserError } from "../../kube/errors.js";

export type Route = () => Promise<{ status: number; body: string; contentType?: string }>;

/** Serves a few paths on `host:port` or `:port`. */
export async function serve(address: string, flag: string, routes: Record<string, Route>): Promise<Server> {
  const [, host, port] = /^\[?(.*?)\]?:(\d{1,5})$/.exec(address) ?? [];
  if (port === undefined || Number(port) > 65535) {
    throw new UserError(`${flag} must be :PORT, HOST:PORT or 0, not "${address}".`);
  }
  const paths = new Map(Object.entries(routes));
  const server = createServer((request, response) => {
    const route = paths.get(request.url?.split("?")[0] ?? "");
    const answer = route?.() ?? Promise.resolve({ status: 404, body: `try ${[...paths.keys()].join(" or ")}\n` });
    void answer
      .catch((error: unknown) => ({ status: 500, body: messageOf(error) }))
      .then(({ status, body, contentType = "text/plain" }: Awaited<ReturnType<Route>>) =>
        response.writeHead(status, { "content-type": contentType }).end(body),
      );
  });
  await once(server.listen(Number(port), host || undefined), "listening").catch((error: unknown) => {
    throw new UserError(`Cannot listen on ${address}: ${messageOf(error)}. Give ${flag} another address, or 0.`);
  });
  return server;
}

/** A probe that fails, and says why, while there are faults. */
export const probe =
  (faults: () => string[]): Route =>
  () => {
    const found = faults();
    return Promise.resolve({ status: found.length > 0 ? 503 : 200, body: `${found.join("\n") || "ok"}\n` });
  };
