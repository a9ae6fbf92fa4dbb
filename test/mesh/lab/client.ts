import { once } from "node:events";
import http2 from "node:http2";
import net from "node:net";
import { text } from "node:stream/consumers";
import tls from "node:tls";
import { GATEWAY_PORT } from "./lab.js";
import { SENDERS } from "./network.js";

export interface Dial {
  address: string;
  sni: string;
  from?: string;
  /** Default: any certificate will do. */
  ca?: string;
}

export interface Call {
  path?: string;
  /** Default: the SNI. */
  authority?: string;
  method?: string;
  headers?: Record<string, string>;
  body?: string;
}

const TIMEOUT_MS = 20_000;

/** One HTTP/2 connection, which sends paths exactly as they are spelt. */
export class Connection {
  private readonly session: http2.ClientHttp2Session;

  constructor(private readonly dial: Dial) {
    const { address, sni, from = SENDERS.listed, ca } = dial;
    const socket = net.connect({ host: address, port: GATEWAY_PORT, localAddress: from, noDelay: true });
    const options = { socket, servername: sni, ALPNProtocols: ["h2"], ca, rejectUnauthorized: ca !== undefined };
    this.session = http2
      .connect(`https://${sni}`, { createConnection: () => tls.connect(options) })
      .on("error", () => {});
  }

  /** The status is 0 if there was no answer. */
  async send({ path = "/", authority = this.dial.sni, method, headers, body }: Call = {}) {
    try {
      const pseudo = { ":path": path, ":authority": authority, ":method": method ?? (body ? "POST" : "GET") };
      const stream = this.session
        .request({ ...pseudo, ...headers }, { signal: AbortSignal.timeout(TIMEOUT_MS) })
        .end(body);
      const [response] = await Promise.race([once(stream, "response"), once(stream, "close")]);
      return { status: response[":status"] as number, body: await text(stream) };
    } catch (error) {
      return { status: 0, body: String(error) };
    }
  }

  /** A response that never ends. */
  async watch() {
    const stream = this.session.request({ ":path": "/watch" }).on("error", () => {});
    const [response] = await once(stream, "response");
    if (response[":status"] !== 200) throw new Error(`The watch got ${response[":status"]}`);
    const watch = { isOpen: true };
    stream
      .resume()
      .on("close", () => (watch.isOpen = false))
      .on("end", () => (watch.isOpen = false));
    return watch;
  }

  get isOpen() {
    return !this.session.closed && !this.session.destroyed;
  }

  close() {
    this.session.destroy();
  }
}

/** On a connection of its own. */
export async function send(dial: Dial, call?: Call) {
  const connection = new Connection(dial);
  return connection.send(call).finally(() => connection.close());
}

/** Repeats a request until the returned function is called, which gives how often each answer came. */
export function keepSending(request: () => Promise<{ status: number }>) {
  const counts: Record<number, number> = {};
  let isOn = true;
  const loop = (async () => {
    while (isOn) {
      const { status } = await request();
      counts[status] = (counts[status] ?? 0) + 1;
      // Leaves the proxies some of the two cores.
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
  })();
  return async () => {
    isOn = false;
    await loop;
    return counts;
  };
}
