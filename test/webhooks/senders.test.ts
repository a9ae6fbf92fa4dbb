// No request reaches an event that would not check its sender.
import { describe, expect, it } from "vitest";
import { issue } from "../support/certificates.js";
import { argoService, converge, eventSource, hook, POD, profile, service } from "../support/gateways.js";
import { tlsSecret, webhookIngress } from "../support/gateways.js";
import { secret } from "../support/manifests.js";

const base = [profile(), tlsSecret(await issue("wildcard", { hosts: ["*.example.org"] })), webhookIngress()];
const orders = (events?: object) => eventSource("shop", "orders", events);
const call = ({ mesh }, options = {}) =>
  mesh.request({ pod: POD, host: "hooks.example.org", path: "/shop/orders/push", from: "192.0.2.1", ...options }).is;
const named = { name: "s", key: "k" };
const bare = { port: "12000", endpoint: "/push" };

it("stops a short token in every spelling, and no long one", async () => {
  const result = await converge([base, orders()]);
  for (const form of ["bearer %", "BEARER\t %", "Bearer\u00a0%", "\u2003bEaReR\u0085%\u3000"]) {
    const withToken = (length: number) =>
      call(result, { headers: { authorization: form.replace("%", "x".repeat(length)) } });
    expect([withToken(11), withToken(12)], form).toEqual(["answered", "forwarded"]);
  }
});

describe("the value of a Secret", () => {
  const registered = { webhook: { ...bare, url: "https://hooks.example.org/shop/orders" }, accessToken: named };
  const github = orders({ github: { e: { webhook: bare, webhookSecret: named } } });
  const valued = (k: string) => secret("shop", "s", { k });

  it.each([
    ["webhook", hook(), ""],
    ["github", { webhook: bare, webhookSecret: named }, ""],
    ["github", { webhook: bare, webhookSecret: named }, "\n"],
    ["slack", { webhook: bare, signingSecret: named }, ""],
    ["gitlab", { ...registered, secretToken: named }, ""],
    ["bitbucketserver", { ...registered, webhookSecret: named, projects: ["P"] }, ""],
  ])("withdraws an endpoint of the type %s when it is emptied (%#)", async (type, event, empty) => {
    const input = [base, orders({ [type]: { event } })];
    const before = await converge([input, valued("value")]);
    const after = await converge([input, valued(empty)], before);
    expect([call(before), call(after), after.reasons]).toEqual(["forwarded", "unreachable", ["SecretEmpty"]]);
  });

  it("may be empty where another check holds", async () => {
    const both = orders({ github: { e: { webhook: hook(), webhookSecret: { name: "s", key: "empty" } } } });
    expect(call(await converge([base, both, secret("shop", "s", { k: "value", empty: "" })]))).toBe("forwarded");
  });

  it.each([
    ["Secret", []],
    ["key", [secret("shop", "s", { other: "value" })]],
  ])("without the %s, keeps a route and makes none", async (_, rest) => {
    const fresh = await converge([base, github, rest]);
    const kept = await converge([base, github, rest], await converge([base, github, valued("value")]));
    expect([call(fresh), fresh.reasons]).toEqual(["unreachable", ["SecretMissing"]]);
    expect([call(kept), kept.reasons]).toEqual(["forwarded", ["SecretMissing"]]);
  });
});

describe("a route that waits", () => {
  const swapped = { webhook: { push: hook("/push", "13000"), open: bare } };
  const labelled = (name: string) => service("shop", name, [], { labels: { "eventsource-name": "orders" } });
  const ambiguous = [labelled("a"), labelled("b")];

  it.each([
    ["that Argo will make", ambiguous],
    ["that exists", [ambiguous, argoService(orders())]],
  ])("goes when the Service %s leads it to another event", async (_, services) => {
    const after = await converge([base, orders(swapped), services], await converge([base, orders()]));
    expect([after.reasons, call(after)]).toEqual([["AmbiguousService", "Unauthenticated"], "unreachable"]);
  });

  it("stays when the Service port has moved with its event", async () => {
    const moved = orders({ ...swapped, service: { ports: [{ port: 80, targetPort: 13000 }] } });
    expect(call(await converge([base, moved, ambiguous], await converge([base, orders()])))).toBe("forwarded");
  });
});
