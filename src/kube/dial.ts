import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import tls from "node:tls";
import type { Identity } from "./credentials.js";
import type { Connection } from "./kubeconfig.js";
import { systemRoots } from "./system-trust.js";

const CONNECT_TIMEOUT_MS = 10_000;

const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, "");
const portOf = (url: URL): number => Number(url.port || { "https:": 443, "http:": 80 }[url.protocol] || 1080);
const familyOf = (address: string): "ipv4" | "ipv6" => (net.isIPv6(address) ? "ipv6" : "ipv4");

function isExempt(server: URL, entry: string): boolean {
  const host = hostOf(server);
  const [network = "", bits] = entry.split("/");
  if (bits !== undefined) {
    if (!net.isIP(network) || !net.isIP(host) || !(Number(bits) <= (net.isIPv6(network) ? 128 : 32))) return false;
    const range = new net.BlockList();
    range.addSubnet(network, Number(bits), familyOf(network));
    return range.check(host, familyOf(host));
  }
  const domain = entry.replace(/^\*/, "");
  const suffix = domain.startsWith(".") ? domain : `.${domain}`;
  return entry === "*" || [host, `${host}:${portOf(server)}`].some((name) => name === entry || name.endsWith(suffix));
}

/** The proxy that kubectl would use: `proxy-url`, else the environment's, which never applies to loopback. */
export function proxyFor(
  { server, cluster }: Pick<Connection, "server" | "cluster">,
  env: NodeJS.ProcessEnv = process.env,
): URL | undefined {
  if (cluster["proxy-url"]) return new URL(cluster["proxy-url"]);
  const url = new URL(server);
  const proxy = url.protocol === "https:" ? env.HTTPS_PROXY || env.https_proxy : env.HTTP_PROXY || env.http_proxy;
  const exemptions = `localhost,127.0.0.0/8,::1,${env.NO_PROXY || env.no_proxy || ""}`.toLowerCase().split(",");
  if (!proxy || exemptions.some((entry) => entry.trim() && isExempt(url, entry.trim()))) return undefined;
  return new URL(proxy.includes("://") ? proxy : `http://${proxy}`);
}

async function tunnel(proxy: URL, server: URL, signal: AbortSignal): Promise<net.Socket> {
  const user = decodeURIComponent(proxy.username);
  const password = decodeURIComponent(proxy.password);
  if (proxy.protocol.startsWith("socks")) {
    const { SocksClient } = (await import("socks")).default;
    const { socket } = await SocksClient.createConnection({
      command: "connect",
      proxy: { type: 5, host: hostOf(proxy), port: portOf(proxy), userId: user, password },
      destination: { host: hostOf(server), port: portOf(server) },
      timeout: CONNECT_TIMEOUT_MS,
    });
    return socket;
  }
  const authority = `${server.hostname}:${portOf(server)}`;
  const login = user && { "proxy-authorization": `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}` };
  const request = (proxy.protocol === "https:" ? https : http).request({
    host: hostOf(proxy),
    port: portOf(proxy),
    method: "CONNECT",
    path: authority,
    headers: { host: authority, ...login },
    agent: false,
    signal,
  });
  const [response, socket] = (await once(request.end(), "connect")) as [http.IncomingMessage, net.Socket];
  if (response.statusCode === 200) return socket;
  socket.destroy();
  throw new Error(`the proxy ${proxy.host} answered ${response.statusCode} to CONNECT`);
}

/** Opens a socket to a server, through its proxy if it has one, offering these protocols. */
export async function dial(
  connection: Pick<Connection, "server" | "cluster">,
  identity: Pick<Identity, "ca" | "cert" | "key">,
  protocols: string[],
): Promise<net.Socket> {
  const server = new URL(connection.server);
  const proxy = proxyFor(connection);
  const deadline = new AbortController();
  const { signal } = deadline;
  const timer = setTimeout(() => deadline.abort(), CONNECT_TIMEOUT_MS).unref();
  let socket: net.Socket | undefined;
  try {
    socket = proxy ? await tunnel(proxy, server, signal) : net.connect(portOf(server), hostOf(server));
    if (!proxy) await once(socket, "connect", { signal });
    socket.setNoDelay(true).setKeepAlive(true, 30_000);
    if (server.protocol === "http:") return socket;
    const name = connection.cluster["tls-server-name"] || hostOf(server);
    socket = tls.connect({
      socket,
      host: name,
      servername: net.isIP(name) ? undefined : name,
      ALPNProtocols: protocols,
      rejectUnauthorized: !connection.cluster["insecure-skip-tls-verify"],
      ca: identity.ca ?? systemRoots(),
      // As in Go, a CA that is given is trusted even if it is an intermediate.
      allowPartialTrustChain: true,
      cert: identity.cert,
      key: identity.key,
    });
    await once(socket, "secureConnect", { signal });
    return socket;
  } catch (error) {
    socket?.destroy();
    throw signal.aborted ? new Error(`no connection within ${CONNECT_TIMEOUT_MS / 1000} s`) : error;
  } finally {
    clearTimeout(timer);
  }
}
