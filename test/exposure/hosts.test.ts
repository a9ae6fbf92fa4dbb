// Hosts that others serve without a Gateway server of their own: through an Ingress, or a wildcard route.
import { describe, expect, it } from "vitest";
import { issue } from "../support/certificates.js";
import {
  apiObject,
  apiProfile,
  argoService,
  converge,
  createdIn,
  eventSource,
  exposure,
  foreignGateway,
  istioIngress,
  istioObject,
  parentGateway,
  pathTo,
  profile,
  service,
  tlsSecret,
  webhookIngress,
  withMetadata,
} from "../support/gateways.js";
import { configMap } from "../support/manifests.js";

const inputs = [tlsSecret(await issue("wildcard", { hosts: ["*.example.org"] })), service("blue", "api")];
const meshConfig = (mesh: object) => configMap("istio-system", "istio", { mesh: JSON.stringify(mesh) });
const a = (spec?: object) => exposure("blue", "a", spec);
const kindsIn = ({ live }) => live.map(({ kind }) => kind);
const orders = eventSource("shop", "orders");
const hooks = [webhookIngress(), orders, argoService(orders)];

describe("an Ingress", () => {
  const base = [inputs, profile({ selector: { istio: "ingressgateway" } })];
  const login = istioIngress("green", "login", "a.example.org");
  const ofClass = (ingressClassName?: string) => ({
    ...withMetadata(login, { annotations: {} }),
    spec: { ...login.spec, ingressClassName },
  });
  const ingressClass = (controller: string) => ({
    apiVersion: "networking.k8s.io/v1",
    kind: "IngressClass",
    metadata: { name: "public" },
    spec: { controller },
  });

  it.each([
    ["Istio's annotation", true, login],
    ["Istio's IngressClass", true, [ofClass("public"), ingressClass("istio.io/ingress-controller")]],
    ["a certificate for any host", true, { ...login, spec: { ...login.spec, tls: [{ secretName: "wildcard" }] } }],
    ["no class, in the mode DEFAULT", true, [ofClass(), meshConfig({ ingressControllerMode: "DEFAULT" })]],
    ["no class", false, ofClass()],
    ["another IngressClass", false, [ofClass("public"), ingressClass("k8s.io/ingress-nginx")]],
    ["a class that the mesh does not use", false, [login, meshConfig({ ingressClass: "mesh" })]],
    ["other pods", false, [login, meshConfig({ ingressSelector: "other" })]],
    ["plain HTTP only", false, { ...login, spec: { rules: login.spec.rules } }],
  ])("with %s holds its host: %s", async (_, holds, theirs) => {
    const result = await converge([base, theirs, a()]);
    expect(result.reasons).toEqual(holds ? ["HostConflict"] : []);
    expect(kindsIn(result).includes("Gateway")).toBe(!holds);
  });

  it("holds its host against a WebhookIngress, and its paths against a webhook", async () => {
    const secured = istioIngress("green", "site", "hooks.example.org");
    expect((await converge([base, secured, hooks])).reasons).toContain("HostConflict");
    const plain = { ...secured, spec: { rules: secured.spec.rules } };
    expect((await converge([base, plain, hooks])).reasons).toEqual(["PathConflict"]);
  });

  it("freezes the port although it is younger than the reservation, so a list that cannot arrive withdraws its route", async () => {
    const b = (...cidrs: string[]) => exposure("blue", "b", { allowFrom: { cidrs } });
    const routesIn = ({ live }) =>
      live.flatMap(({ kind, spec }) => (kind === "VirtualService" ? spec.hosts : [])).sort();
    const before = await converge([base, a(), b("192.0.2.1", "192.0.2.2")]);
    const aged = { live: before.live.map((object) => createdIn(2020, object)) };
    const late = createdIn(2021, login);
    const frozen = await converge([base, late, a(), b("192.0.2.1", "192.0.2.2")], aged);
    expect(frozen.status("blue/b").problems).toMatchObject([{ reason: "ListenerFrozen" }]);
    expect(frozen.changes).toEqual([]);

    const narrowed = await converge([base, late, a(), b("192.0.2.1")], frozen);
    expect(routesIn(narrowed)).toEqual(["a.example.org"]);
    const mended = await converge([base, a(), b("192.0.2.1")], narrowed);
    expect([mended.reasons, routesIn(mended)]).toEqual([[], ["a.example.org", "b.example.org"]]);
  });

  it.each([[{}], [{ allowFrom: { cidrs: ["192.0.2.1"] } }]])(
    "hands its host to the Exposure that replaces it: %j",
    async (spec) => {
      const result = await converge([
        base,
        istioIngress("blue", "old", "a.example.org"),
        a({ ...spec, replacesIngress: "old" }),
      ]);
      expect(result.reasons).toEqual([]);
      expect(result.changes.filter(({ purpose }) => purpose === "remove")).toMatchObject([{ ref: { name: "old" } }]);
      expect(kindsIn(result)).toContain("VirtualService");
    },
  );

  it("keeps its host while it cannot be replaced", async () => {
    const old = istioIngress("blue", "old", "a.example.org", [pathTo("api"), pathTo("shop", { number: 80 }, "/shop")]);
    const result = await converge([base, old, a({ replacesIngress: "old" })]);
    expect([result.reasons, result.changes]).toEqual([["HostConflict", "IngressNotReplaced"], []]);
  });
});

describe("a wildcard route", () => {
  const base = [inputs, profile(), foreignGateway("*.example.org", { credentialName: "wildcard" })];
  const route = (namespace: string, host: string, rule: object = { route: [{ destination: { host: "web" } }] }) =>
    istioObject("VirtualService", namespace, "apps", { hosts: [host], gateways: ["theirs/gw"], http: [rule] });

  it.each([
    ["of another team", true, route("green", "*.example.org")],
    ["of another team, for every host", true, route("green", "*")],
    ["of the administrator", true, route("edge", "*.example.org")],
    ["of the same team", false, route("blue", "*.example.org")],
    ["for other hosts", false, route("green", "*.apps.example.org")],
    ["that is the administrator's fallback", false, route("edge", "*")],
    ["that only redirects what is left", false, route("green", "*", { redirect: { uri: "/" } })],
  ])("%s holds the host: %s", async (_, holds, theirs) => {
    const result = await converge([base, theirs, a()]);
    expect(result.reasons).toEqual(holds ? ["HostConflict"] : []);
    expect(kindsIn(result).includes("Gateway")).toBe(!holds);
  });

  it("holds the host against a WebhookIngress with a Gateway of its own", async () => {
    expect((await converge([base, route("green", "*.example.org"), hooks])).reasons).toContain("HostConflict");
  });

  it("takes no host from an Exposure that serves it", async () => {
    const result = await converge([base, route("green", "*.example.org"), a()], await converge([base, a()]));
    expect(result.changes).toEqual([]);
    expect(result.status("blue/a").problems).toMatchObject([{ severity: "Warning", reason: "HostConflict" }]);
  });

  it.each([
    [undefined, ["HostConflict"]],
    ["apps", ["HostConflict"]],
    ["shop", []],
  ])("on Gateway API has the hosts of the listener that it names: %s", async (sectionName, reasons) => {
    const common = { port: 443, protocol: "HTTPS", allowedRoutes: { namespaces: { from: "All" } } };
    const listeners = [
      { ...common, name: "apps", hostname: "*.example.org" },
      { ...common, name: "shop", hostname: "shop.example.org" },
    ];
    const theirs = apiObject("HTTPRoute", "green", "apps", {
      parentRefs: [{ namespace: "edge", name: "edge", sectionName }],
      rules: [{ backendRefs: [{ name: "web", port: 80 }] }],
    });
    expect((await converge([inputs, apiProfile(), parentGateway({ listeners }), theirs, a()])).reasons).toEqual(
      reasons,
    );
  });
});
