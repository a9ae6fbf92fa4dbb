// A port speaks TLS or it does not. Istio goes by the oldest server on it, and skips those of the other sort.
import { byAge, defineMemo, type Problem, type Reader } from "../../../runtime/index.js";
import { isSameSocket } from "./listeners.js";
import { listenerGroups, titleOf } from "./live.js";
import { seniorityOf, type Socket } from "./model.js";
import { sharesPods } from "./pods.js";

const plainPorts = listenerGroups.index({
  name: "ports with plain servers",
  distinct: true,
  entries: ({ servers, reach }) =>
    servers.flatMap(({ tls, port, bind }) => (tls || bind ? [] : [["all", { port, reach }] as const])),
});

const serversOnPort = listenerGroups.index({
  name: "Gateways by port",
  entries(listenerGroup) {
    const { reach, servers, object } = listenerGroup;
    const common = { reach, title: titleOf(listenerGroup), metadata: seniorityOf(object.metadata) };
    const sorts = new Map(
      servers.flatMap(({ tls, port, bind }) => (bind ? [] : [[`${port} ${!tls}`, { port, isPlain: !tls }] as const])),
    );
    return [...sorts.values()].map(({ port, isPlain }) => [String(port), { ...common, isPlain }] as const);
  },
});

const holderOfPort = defineMemo({
  name: "plain server on",
  compute(read, socket: Socket): Problem | undefined {
    const ports = plainPorts("all", read).flatMap(({ port, reach }) =>
      sharesPods(socket, reach, read) && isSameSocket(socket, port, read) ? port : [],
    );
    if (ports.length === 0) return undefined;
    const servers = [...new Set([socket.port, ...ports])].flatMap((port) => serversOnPort(String(port), read));
    const [oldest] = servers.filter(({ reach }) => sharesPods(socket, reach, read)).sort(byAge);
    if (!oldest?.isPlain) return undefined;
    const message = `${oldest.title} has a plain HTTP or TCP server on port ${socket.port} of these pods, so no TLS is served there`;
    return {
      severity: "Error",
      reason: "PortConflict",
      message,
      remedy: "Move that server to another port, or change the profile's.",
    };
  },
});

export const plainServerOn = ({ namespace, selector, parent, port }: Socket, read: Reader): Problem | undefined =>
  read.memo(holderOfPort, { namespace, selector, parent, port });
