// A bundle takes no root out of someone else's copy without approval, and puts no other in the place of Istio's.
import { describe, expect, it } from "vitest";
import { issue } from "../support/certificates.js";
import { useCluster } from "../support/cluster.js";
import { cli, folderWith } from "../support/command.js";
import { configMap, namespace, ours, render, secret } from "../support/manifests.js";
import { eventually } from "../support/operator.js";

const [mesh, corp, leftOver] = [await issue("mesh"), await issue("corp"), await issue("left over")];
const expired = await issue("expired", { notAfter: new Date(Date.now() - 1000) });
const selfSigned = ({ cert }) => secret("istio-system", "istio-ca-secret", { "ca-cert.pem": cert });
const copy = (ns: string, text: string) => configMap(ns, "istio-ca-root-cert", { "root-cert.pem": text });
const bundle = (text: string, spec = {}) => ours("TrustBundle", "corp", { sources: [{ inline: text }], ...spec });
const WIDE = { target: { kind: "ClusterTrustBundle", name: "roots" } };
const wide = (trustBundle: string) => ({
  apiVersion: "certificates.k8s.io/v1beta1",
  kind: "ClusterTrustBundle",
  metadata: { name: "roots" },
  spec: { trustBundle },
});

async function outcomeOf(...inputs: object[]) {
  const { simulation, status } = await render(inputs, { controllers: "trust" });
  const { problems = [] } = status("corp");
  return {
    written: simulation.changes.map(({ ref }) => ref.namespace ?? ref.name),
    reasons: problems.map(({ reason }) => reason),
    remedies: problems.map(({ message, remedy }) => `${message} ${remedy}`).join("\n"),
  };
}

describe.each([
  ["a ConfigMap", (text: string) => copy("shop", text), { target: {} }, "shop"],
  ["a ClusterTrustBundle", wide, WIDE, "roots"],
])("the adoption of %s", (_, existing, target, place) => {
  it.each([
    ["replaces a root", mesh.cert, corp.cert],
    ["drops one of two roots", mesh.cert + corp.cert, corp.cert],
    ["replaces certificates that cannot be read", mesh.cert + corp.cert.slice(0, 99), corp.cert],
  ])("is held if it %s", async (_, held, wanted) => {
    const { written, reasons, remedies } = await outcomeOf(existing(held), bundle(wanted, target));
    expect([written, reasons]).toEqual([[], ["TakeoverHeld", "TakeoverRemovesRoot"]]);
    expect(remedies).toContain("spec.target.name");
  });

  it.each([
    ["only adds a root", mesh.cert, mesh.cert + corp.cert, {}],
    ["removes a distrusted root", mesh.cert, corp.cert, { distrust: [mesh.fingerprint] }],
    ["removes an expired root", expired.cert, corp.cert, {}],
  ])("goes ahead if it %s", async (_, held, wanted, spec) => {
    const { written, reasons } = await outcomeOf(existing(held), bundle(wanted, { ...target, ...spec }));
    expect([written, reasons.filter((reason) => reason.startsWith("Takeover"))]).toEqual([[place], []]);
  });
});

it("holds the adoption of a trust store that has no roots in PEM beside it", async () => {
  const store = { ...configMap("shop", "java", {}), binaryData: { p12: btoa("theirs") } };
  const { written, reasons } = await outcomeOf(
    store,
    bundle(corp.cert, { target: { name: "java", pkcs12Key: "p12" } }),
  );
  expect([written, reasons[0]]).toEqual([[], "TakeoverHeld"]);
});

it("holds the adoption of a revocation list that it would empty", async () => {
  const { simulation, reasons } = await render([
    selfSigned(mesh),
    configMap("shop", "istio-ca-crl", { "ca-crl.pem": "theirs" }),
    ours("TrustBundle", "corp", { revocationList: true }),
  ]);
  expect(reasons).toContain("TakeoverHeld");
  expect(simulation.changes.filter(({ before }) => before)).toEqual([]);
});

describe("a namespace in which istiod has not yet written", () => {
  it.each([
    ["its copy in the Istio namespace", [copy("istio-system", mesh.cert), bundle(corp.cert)]],
    ["its CA's Secret", [selfSigned(mesh), bundle(corp.cert)]],
    [
      "istio-csr's copy, beside a left-over istio-ca-secret",
      [copy("istio-system", mesh.cert), selfSigned(leftOver), ours("TrustBundle", "corp")],
    ],
  ])("gets no bundle without the root that is known from %s", async (_, inputs) => {
    const { written, reasons, remedies } = await outcomeOf(namespace("new"), ...inputs);
    expect(written).toEqual([]);
    expect(reasons).toContain("MeshRootMissing");
    expect(remedies).toContain("spec.target.name");
    expect(remedies).not.toMatch(/stop/i);
  });

  it.each([
    ["has Istio's root too", [selfSigned(mesh), bundle(mesh.cert + corp.cert)]],
    ["has another target", [selfSigned(mesh), bundle(corp.cert, { target: { name: "corp" } })]],
    ["distrusts that root", [selfSigned(mesh), bundle(corp.cert, { distrust: [mesh.fingerprint] })]],
    ["has istio-csr's root", [copy("istio-system", corp.cert), selfSigned(leftOver), bundle(corp.cert)]],
  ])("gets a bundle that %s", async (_, inputs) => {
    expect(await outcomeOf(namespace("new"), ...inputs)).toMatchObject({
      written: expect.arrayContaining(["new"]),
      reasons: [],
    });
  });
});

describe("on a server", () => {
  const cluster = useCluster({ controllers: "trust" });
  const textIn = async (ns: string) =>
    (await cluster.get("ConfigMap", `${ns}/istio-ca-root-cert`))?.data["root-cert.pem"];
  const untilText = (ns: string, text: string) => eventually(async () => expect(await textIn(ns)).toBe(text));
  // The engine finds a copy of someone else by trying to create one, which the server refuses.
  const copyWrites = ({ proxy }) =>
    proxy.objectWrites.filter(({ path, status }) => path.includes("istio-ca-root-cert") && status !== 409);

  it("a first bundle without target fails diff, and replaces Istio's root only once that is approved", async () => {
    const [ns, late] = [await cluster.namespace("team"), await cluster.namespace("late")];
    await cluster.apply(selfSigned(mesh), copy("istio-system", mesh.cert), copy(ns, mesh.cert));
    const files = folderWith({ "corp.json": JSON.stringify(bundle(corp.cert)) });
    const diff = ["diff", "-f", files, "--fail-on=errors", "--controllers=trust"];
    expect(await cli([...diff, "--kubeconfig", cluster.plane.kubeconfig])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("TakeoverHeld"),
    });

    await cluster.apply(bundle(corp.cert));
    const operator = await cluster.operator();
    await cluster.untilReason("TrustBundle", "corp", "TakeoverHeld");
    // istiod reaches one more namespace while the hold lasts.
    await cluster.apply(copy(late, mesh.cert));
    await eventually(() => expect(operator.view.holds()).toMatchObject([{ takeovers: 3 }]));
    await operator.settled();
    expect(copyWrites(operator)).toEqual([]);

    await eventually(async () => {
      const { status } = await cluster.get("TrustBundle", "corp");
      const [, token] = /meshwright.dev\/approve=(\w+)/.exec(status.conditions[0].message) ?? [];
      await cluster.patch("TrustBundle", "corp", { metadata: { annotations: { "meshwright.dev/approve": token } } });
      expect(await textIn(late)).toBe(corp.cert);
    });
    await untilText("kube-system", corp.cert);
  });

  it("leaves Istio's root when istiod comes after the bundle, and when an edit of the sources drops it", async () => {
    const ns = await cluster.namespace("team");
    await cluster.apply(bundle(corp.cert));
    const operator = await cluster.operator();
    await cluster.untilReason("TrustBundle", "corp");
    await cluster.apply(selfSigned(mesh));
    await operator.settled();
    await cluster.patch("ConfigMap", `${ns}/istio-ca-root-cert`, { data: { "root-cert.pem": mesh.cert } });
    await cluster.untilReason("TrustBundle", "corp", "MeshRootMissing");
    expect(await textIn(ns)).toBe(mesh.cert);

    await cluster.apply(ours("TrustBundle", "corp"));
    await untilText("kube-system", mesh.cert);
    await cluster.untilReason("TrustBundle", "corp");
    await cluster.apply(bundle(corp.cert));
    await cluster.untilReason("TrustBundle", "corp", "MeshRootMissing");
    await operator.settled();
    expect(await textIn("kube-system")).toBe(mesh.cert);
  });

  it("adopts a copy with a root that a rotation has retired, but not one that the bundle only dropped", async () => {
    const ns = await cluster.namespace("team", { mesh: "off" });
    const selecting = (value: string) => ({ namespaceSelectors: [{ matchLabels: { mesh: value } }] });
    await cluster.apply(selfSigned(leftOver), copy(ns, leftOver.cert), ours("TrustBundle", "corp", selecting("on")));
    const operator = await cluster.operator();
    await cluster.until("TrustBundle", "corp", { status: { roots: [{ subject: "CN=left over" }] } });
    await operator.settled();
    await cluster.apply(bundle(corp.cert, selecting("off")));
    await cluster.untilReason("TrustBundle", "corp", "TakeoverHeld");
    await cluster.apply(selfSigned(mesh), ours("TrustBundle", "corp", selecting("off")));
    await untilText(ns, mesh.cert);
  });
});
