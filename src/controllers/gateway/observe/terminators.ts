// Our servers that end TLS, by the pods that they are on.
import { ensure, type ObjectName, type Reader } from "../../../runtime/index.js";
import { listenerGroups } from "./live.js";
import { describeSelector } from "./matching.js";
import { createdAt, reachOf, type Pods, type Reach, type Server } from "./model.js";

export interface Terminator extends Pick<Server, "port" | "portName" | "credentialName"> {
  gateway: ObjectName;
  controller: string;
  hosts: string[];
  createdAt: number;
}

const podsKey = ({ selector, parent = "" }: Reach): string => `${parent} ${describeSelector(selector)}`;

const terminators = listenerGroups.index({
  name: "our servers that end TLS",
  *entries({ owner, object, reach, servers }): Iterable<[string, Terminator]> {
    if (!owner) return;
    const gateway = { namespace: object.metadata.namespace, name: object.metadata.name };
    const common = { gateway, controller: owner.controller, createdAt: createdAt(object) };
    for (const { port, portName, credentialName, hosts } of servers.filter(({ tls }) => tls === "ends"))
      yield [podsKey(reach), { ...common, port, portName, credentialName, hosts: hosts.map(({ host }) => host) }];
  },
});

/** By the name of their certificate's copy. */
export function terminatorsOn(pods: Pods, read: Reader): Map<string, Terminator[]> {
  const groups = new Map<string, Terminator[]>();
  for (const server of terminators(podsKey(reachOf(pods)), read))
    ensure(groups, server.credentialName, () => []).push(server);
  return groups;
}
