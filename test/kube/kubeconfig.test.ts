import path from "node:path";
import { describe, expect, it } from "vitest";
import { proxyFor } from "../../src/kube/dial.js";
import { findConnection, inlineConnection } from "../../src/kube/kubeconfig.js";
import { isNewerVersion } from "../../src/kube/objects.js";
import { matchesSelector, selectorText } from "../../src/kube/selectors.js";
import { folderWith } from "../support/command.js";

const config = (name: string, user: object = { token: name }, current = name) =>
  JSON.stringify({
    "current-context": current,
    contexts: [{ name, context: { cluster: "shared", user: name } }],
    clusters: [{ name: "shared", cluster: { server: `https://${name}.invalid` } }],
    users: [{ name, user }],
  });

describe("finding the cluster", () => {
  it("merges KUBECONFIG as kubectl does: the first file wins, and missing ones are passed over", () => {
    const folder = folderWith({ one: config("one"), "sub/two": config("two", { tokenFile: "token" }) });
    const env = { KUBECONFIG: ["none", "one", "sub/two"].map((name) => path.join(folder, name)).join(path.delimiter) };
    expect(findConnection({}, env)).toMatchObject({ server: "https://one.invalid", user: { token: "one" } });
    expect(findConnection({ context: "two" }, env)).toMatchObject({
      server: "https://one.invalid",
      user: { tokenFile: path.join(folder, "sub/token") },
    });
    expect(findConnection({ kubeconfig: path.join(folder, "sub/two") }, env).server).toBe("https://two.invalid");
    expect(() => findConnection({ context: "three" }, env)).toThrow('no context "three". Its contexts: one, two.');
  });

  it("uses the pod's account last, and otherwise fails clearly", () => {
    const folder = folderWith({ token: "t", namespace: "ops\n" });
    const pod = { HOME: folder, KUBERNETES_SERVICE_HOST: "::1", KUBERNETES_SERVICE_PORT: "443" };
    expect(findConnection({}, pod, folder)).toMatchObject({ server: "https://[::1]:443", namespace: "ops" });
    expect(() => findConnection({}, { HOME: folder }, folder)).toThrow("Pass --kubeconfig or set KUBECONFIG");
  });

  it("never quotes a broken kubeconfig", () => {
    expect(() => inlineConnection("token: [hunter2", "the Secret")).toThrow(
      /^the Secret is not valid YAML. Check it with "kubectl config view".$/,
    );
  });

  it.each([{ tokenFile: "token" }, { "client-key": "key" }, { exec: { apiVersion: "v1", command: "true" } }])(
    "refuses %j in a kubeconfig from someone else",
    (user) => expect(() => inlineConnection(config("x", user), "it")).toThrow("Only inline"),
  );
});

it.each([
  ["api.invalid", "", true],
  ["api.corp.invalid", "other,.corp.invalid", false],
  ["api.corp.invalid", "corp.invalid:6443", false],
  ["notcorp.invalid", "corp.invalid", true],
  ["192.0.2.1", "192.0.2.0/24", false],
  ["127.0.0.1", "", false],
])("decides on a proxy for %s with NO_PROXY=%s", (host, NO_PROXY, proxied) => {
  const proxy = proxyFor(
    { server: `https://${host}:6443`, cluster: {}, user: {} },
    { HTTPS_PROXY: "proxy.invalid:3128", NO_PROXY },
  );
  expect(proxy?.host).toBe(proxied ? "proxy.invalid:3128" : undefined);
});

it("compares resource versions beyond the precision of numbers", () => {
  expect([
    isNewerVersion("10", "9"),
    isNewerVersion("9007199254740993", "9007199254740992"),
    isNewerVersion("5", "5"),
  ]).toEqual([true, true, false]);
});

it("keeps selector text from adding terms, and object keys from matching", () => {
  expect(
    selectorText({ matchLabels: { a: "b" }, matchExpressions: [{ key: "c", operator: "NotIn", values: ["d", "e"] }] }),
  ).toBe("a=b,c notin (d,e)");
  expect(() => selectorText({ matchLabels: { a: "b,c" } })).toThrow("not a valid label selector");
  expect(matchesSelector({ matchExpressions: [{ key: "constructor", operator: "Exists" }] }, {})).toBe(false);
});
