import { describe, expect, it } from "vitest";
import { secret } from "../manifests.js";
import { faultsIn, Mesh, unguardedUrls } from "./index.js";

const pod = { namespace: "edge", labels: { istio: "edge" } };
const object = (kind: string, key: string, spec: object, creationTimestamp?: string) => {
  const [namespace, name] = key.split("/");
  return { apiVersion: "istio.io/v1", kind, metadata: { namespace, name, creationTimestamp }, spec };
};
const gateway = (key: string, host: string, tls: object, created?: string) => {
  const port = { number: 443, name: "tls", protocol: "credentialName" in tls ? "HTTPS" : "TLS" };
  return object("Gateway", key, { selector: pod.labels, servers: [{ hosts: [host], port, tls }] }, created);
};
const to = (service: string, subset?: string) => [
  { destination: { host: `${service}.app.svc.cluster.local`, subset, port: { number: 80 } } },
];
const sniRoute = (key: string, via: string, route: object[], extra = {}) =>
  object("VirtualService", key, {
    hosts: ["a.test"],
    gateways: [via],
    tls: [{ match: [{ sniHosts: ["a.test"] }], route }],
    ...extra,
  });
const deny = (key: string, source: object, operation: object = { hosts: ["h.test", "h.test:*"], paths: ["/x/*"] }) =>
  object("AuthorizationPolicy", key, { action: "DENY", rules: [{ from: [{ source }], to: [{ operation }] }] });
const rule = (key: string, spec: object, created?: string) =>
  object("DestinationRule", key, { host: "one.app.svc.cluster.local", ...spec }, created);

const passthrough = [gateway("app/g", "a.test", {}), sniRoute("app/r", "g", to("one"))];
const https = [
  secret("edge", "cert", { "tls.crt": "c", "tls.key": "k" }),
  gateway("app/h", "h.test", { mode: "SIMPLE", credentialName: "cert" }),
  object("VirtualService", "app/h", {
    hosts: ["h.test"],
    gateways: ["h"],
    exportTo: ["edge"],
    http: [{ match: [{ uri: { prefix: "/x/push/" } }], rewrite: { uri: "/" }, route: to("hook") }],
  }),
];
const connect = (objects) => new Mesh(objects).connect({ pod, sni: "a.test" });
const request = (objects, options = {}) =>
  new Mesh(objects).request({ pod, host: "h.test", path: "/x/push/a", ...options });

describe("routing", () => {
  it("routes by SNI, on the selected pods and port only", () => {
    const mesh = new Mesh(passthrough);
    expect(mesh.connect({ pod, sni: "A.test" })).toMatchObject({ is: "forwarded", host: "one.app.svc.cluster.local" });
    for (const other of [{ sni: "b.test" }, { port: 8443 }, { pod: { ...pod, labels: {} } }]) {
      expect(mesh.connect({ pod, sni: "a.test", ...other })).toEqual({ is: "unreachable", why: "no server" });
    }
  });

  it("gives a passthrough host to the oldest Gateway that routes it, even through a wildcard", () => {
    const rival = (host: string) => [gateway("app/old", host, {}, "2020"), sniRoute("app/old", "old", to("two"))];
    expect(connect([...passthrough, ...rival("a.test")]).host).toMatch(/^two/);
    expect(connect([...passthrough, ...rival("*.test")]).host).toMatch(/^two/);
  });

  it("ignores routes that the server's prefix or their own exportTo keeps out", () => {
    const noServer = { is: "unreachable", why: "no server" };
    expect(connect([gateway("app/g", "app/a.test", {}), sniRoute("evil/r", "app/g", to("one"))])).toEqual(noServer);
    expect(connect([passthrough[0], sniRoute("app/r", "g", to("one"), { exportTo: ["."] })])).toEqual(noServer);
  });

  it("rewrites only the matched part, and needs the certificate beside the pod", () => {
    expect(request(https)).toMatchObject({ is: "forwarded", path: "/a" });
    expect(request(https.slice(1))).toEqual({ is: "unreachable", why: "no certificate" });
  });

  it("keeps the oldest top-level policy, joins subsets, and prefers the pod's namespace", () => {
    const rules = [
      rule("app/far", { trafficPolicy: { tls: { mode: "MUTUAL" } } }, "2019"),
      rule("edge/a", { trafficPolicy: { tls: { mode: "SIMPLE" } } }, "2020"),
      rule("edge/b", {
        trafficPolicy: { tls: {} },
        subsets: [{ name: "s", trafficPolicy: { tls: { mode: "DISABLE" } } }],
      }),
    ];
    const via = (subset?: string) => connect([passthrough[0], sniRoute("app/r", "g", to("one", subset)), ...rules]);
    expect(via().policy).toEqual({ tls: { mode: "SIMPLE" } });
    expect(via("s").policy).toEqual({ tls: { mode: "DISABLE" } });
    expect(via("t")).toEqual({ is: "unreachable", why: "no subset" });
  });
});

describe("policies", () => {
  const source = { notIpBlocks: ["192.0.2.0/24"] };
  const guarded = [...https, deny("edge/p", source)];

  it.each([
    [{ from: "192.0.2.1" }, "forwarded"],
    [{ from: "192.0.3.1" }, "denied"],
    [{ from: "2001:db8::1" }, "denied"],
    [{ from: "192.0.3.1", forwardedFor: "192.0.2.1" }, "denied"],
    [{ host: "H.TEST:443" }, "denied"],
    [{ path: "/y/%2e%2e/x/push/a?b" }, "denied"],
    [{ path: "/x" }, "unreachable"],
    [{ path: "//x/push/a" }, "unreachable"],
  ])("judges %j as %s", (options, is) => expect(request(guarded, options).is).toBe(is));

  it("locks passthrough clients out, since hosts and paths are dropped on TCP", () => {
    expect(connect([...passthrough, ...guarded])).toEqual({ is: "denied", by: "edge/p" });
  });

  it("finds routes whose policy is absent, misplaced, invalid or blind to the port", () => {
    expect(unguardedUrls(guarded)).toEqual([]);
    const useless = [
      [],
      [deny("app/p", source)],
      [deny("edge/p", { notIpBlocks: [] })],
      [deny("edge/p", source, { hosts: ["h.test"] })],
    ];
    for (const policies of useless) expect(unguardedUrls([...https, ...policies])).toEqual(["h.test/x/push/"]);
  });
});

it.each([
  ["an empty source", deny("e/p", { notIpBlocks: [] })],
  ["bad CIDR nope", deny("e/p", { notIpBlocks: ["nope"] })],
  ["bad path /x/{id}", deny("e/p", { ipBlocks: ["::/0"] }, { paths: ["/x/{id}"] })],
  [
    "insecureSkipVerify with something to verify",
    rule("e/d", { trafficPolicy: { tls: { insecureSkipVerify: true, credentialName: "c" } } }),
  ],
  ["exportTo names a namespace twice", rule("e/d", { exportTo: [".", "e"] })],
  ["exportTo mixes * with namespaces", rule("e/d", { exportTo: ["*", "e"] })],
  ["SNI a.test is not a host", sniRoute("e/r", "g", to("one"), { hosts: ["b.test"] })],
  ["SIMPLE without a certificate", gateway("e/g", "a.test", { mode: "SIMPLE" })],
  ["bad host a_b.test", gateway("e/g", "a_b.test", {})],
])("rejects: %s", (fault, invalid) => expect(faultsIn(invalid)).toEqual([fault]));
