import { describe, expect, it } from "vitest";
import { defineController } from "../../src/runtime/index.js";
import { useCluster } from "../support/cluster.js";
import { configMap, secret } from "../support/manifests.js";
import { eventually } from "../support/operator.js";
import { App, app, apps, Guard, manifest, Route, steps } from "./fixture.js";

const cluster = useCluster({ controllers: [apps] });
const MARK = "meshwright.dev/owner";

async function running(spec: object = { guard: "g" }, ...others: ((ns: string) => object)[]) {
  const ns = await cluster.namespace("app");
  await cluster.apply(
    others.map((make) => make(ns)),
    app(ns, "web", spec),
  );
  const operator = await cluster.operator();
  await operator.settled();
  operator.proxy.exchanges = [];
  return { ns, operator, proxy: operator.proxy };
}

const signal = (ns: string, on = "yes") => manifest("Signal", ns, "s", {}, { labels: { on } });

describe("reads are the dependencies", () => {
  it("counts a miss, a change and a deletion of a named object", async () => {
    const { ns } = await running({ copy: "source" });
    await cluster.apply(secret(ns, "source", { a: "one" }));
    await cluster.until("Secret", `${ns}/web-copy`, { data: { a: btoa("one") } });
    await cluster.apply(secret(ns, "source", { b: "two" }));
    await eventually(async () =>
      expect((await cluster.get("Secret", `${ns}/web-copy`)).data).toEqual({ b: btoa("two") }),
    );
    await cluster.delete("Secret", `${ns}/source`);
    await cluster.untilGone("Secret", `${ns}/web-copy`);
  });

  it("counts an object leaving a selector, and ignores fields that are not declared", async () => {
    const { ns, operator } = await running({ guard: "g", signalled: true }, signal);
    operator.derivations = 0;
    await cluster.patch("Signal", `${ns}/s`, { status: { busy: true } }, "status");
    await operator.settled();
    expect(operator.derivations).toBe(0);
    await cluster.apply(signal(ns, "no"));
    await cluster.untilGone("Guard", `${ns}/g`);
  });
});

describe("not knowing never deletes", () => {
  it("keeps everything when a derivation throws, and says so", async () => {
    const { ns, operator, proxy } = await running();
    await cluster.apply(app(ns, "web", { crash: true }));
    await cluster.untilReason("App", `${ns}/web`, "DerivationFailed");
    await operator.stop();
    await (await cluster.operator({ proxy })).settled();
    expect(steps(proxy)).toEqual([]);
  });

  it("suspends on a read that is not loaded, and reports one that is forbidden", async () => {
    const { ns, operator, proxy } = await running({ guard: "g", signalled: true }, signal);
    await operator.stop();
    const forbidden = proxy.inject(({ path }) => path.includes("/signals?"), {
      answer: 403,
      message: "cannot list signals",
    });
    await cluster.operator({ proxy });
    const status = await cluster.untilReason("App", `${ns}/web`, "Forbidden");
    expect(status.problems[0].message).toContain("cannot list signals");
    forbidden();
    await cluster.untilReason("App", `${ns}/web`);
    expect(steps(proxy)).toEqual([]);
  });

  it("takes a deleted CRD for unknown, not empty, and says once that it waits", async () => {
    const { ns, operator, proxy } = await running({ guard: "g", signalled: true }, signal);
    await cluster.delete("CustomResourceDefinition", "signals.test.example");
    await cluster.untilReason("App", `${ns}/web`, "CRDMissing");
    const polls = () => proxy.exchanges.filter(({ path, status }) => path.includes("signals") && status === 404).length;
    await eventually(() => expect(polls()).toBeGreaterThan(3));
    expect(steps(proxy)).toEqual([]);
    expect(operator.logs.filter((line) => line.resource && line.reason === "CRDMissing")).toHaveLength(1);
  });

  it("takes a parent with a finalizer for unknown too when its CRD is deleted", async () => {
    const { ns, operator, proxy } = await running();
    await cluster.patch("App", `${ns}/web`, { metadata: { finalizers: ["example.org/theirs"] } });
    await cluster.delete("CustomResourceDefinition", "apps.test.example");
    await eventually(() => expect(operator.logs.map(({ reason }) => reason)).toContain("CRDMissing"));
    await cluster.patch("App", `${ns}/web`, { metadata: { finalizers: null } });
    await cluster.untilGone("CustomResourceDefinition", "apps.test.example");
    await operator.settled();
    expect(steps(proxy)).toEqual([]);
  });

  it("prunes nothing while a watch that it reads is disconnected", async () => {
    const { ns, operator, proxy } = await running({ guard: "g" }, (ns) => app(ns, "reader", { signalled: true }));
    const cut = proxy.inject(({ path }) => path.includes("/signals?"), { lose: "request" });
    proxy.resetConnections();
    await eventually(() => expect(cut.hits).toBeGreaterThan(0));
    await cluster.apply(signal(ns), app(ns, "web", { guard: "g", signalled: true }));
    await cluster.untilReason("App", `${ns}/web`);
    cut();
    await operator.settled();
    expect(steps(proxy)).toEqual([]);
  });

  it("includes its own writes in the cache, so that a late watch causes no second write", async () => {
    const { ns, operator, proxy } = await running({});
    const release = proxy.delayWatches(({ path }) => !path.includes("/apps?"));
    await cluster.apply(app(ns, "web", { guard: "g" }));
    await cluster.untilReason("App", `${ns}/web`);
    await cluster.apply(app(ns, "web", { guard: "g", rule: "deny" }));
    await cluster.untilReason("App", `${ns}/web`);
    release();
    await operator.settled();
    expect(proxy.objectWrites.map(({ status }) => status)).toEqual([201, 201, 200]);
  });

  it("reads again after a lost reply, instead of writing again", async () => {
    const { ns, proxy } = await running({});
    proxy.delayWatches(({ path }) => path.includes("/guards"));
    proxy.inject(({ isWrite, path }) => isWrite && path.includes("/guards"), { lose: "reply" }, 1);
    await cluster.apply(app(ns, "web", { guard: "g" }));
    await cluster.untilReason("App", `${ns}/web`);
    expect(proxy.objectWrites.map(({ status }) => status)).toEqual([201, 201]);
  });

  it("prunes nothing of a controller that is off", async () => {
    const { ns, operator, proxy } = await running();
    await operator.stop();
    await cluster.delete("App", `${ns}/web`);
    const other = defineController({ name: "other", for: App, writes: [Guard, Route], derive: () => ({}) });
    await (await cluster.operator({ proxy, controllers: [other] })).settled();
    expect(proxy.writes).toEqual([]);
  });
});

describe("only what it owns", () => {
  it("reports a foreign object, never writes to it, and takes its place when it goes", async () => {
    const { ns, operator, proxy } = await running({ guard: "g" }, (ns) =>
      manifest("Guard", ns, "g", { rule: "theirs" }),
    );
    await cluster.untilReason("App", `${ns}/web`, "Conflict");
    await operator.stop();
    await (await cluster.operator({ proxy })).settled();
    expect(proxy.writes).toEqual([]);
    await cluster.delete("Guard", `${ns}/g`);
    await cluster.untilReason("App", `${ns}/web`);
    expect((await cluster.events("App", "web", ns)).map(({ reason }) => reason)).toEqual(["Conflict"]);
  });

  it("adopts in place when asked, but not from another instance", async () => {
    const { ns, operator } = await running({ guard: "g", adopt: true }, (ns) =>
      manifest("Guard", ns, "g", { extra: 1 }),
    );
    const guard = await cluster.get("Guard", `${ns}/g`);
    expect([guard.spec, guard.metadata.generation, guard.metadata.finalizers]).toEqual([
      { rule: "allow" },
      2,
      undefined,
    ]);
    await operator.stop();
    const { proxy } = await cluster.operator({ instance: "other" });
    const status = await cluster.untilReason("App", `${ns}/web`, "Conflict");
    expect(status.problems[0].message).toContain("instance default");
    expect(proxy.objectWrites).toEqual([]);
  });

  it("takes a copied mark for foreign", async () => {
    const { ns, operator, proxy } = await running();
    const { labels, annotations } = (await cluster.get("Guard", `${ns}/g`)).metadata;
    await cluster.apply(manifest("Guard", ns, "copy", {}, { labels, annotations }));
    await operator.settled();
    expect(proxy.objectWrites).toEqual([]);
  });

  it("spares an object that was replaced after ownership was judged", async () => {
    const { ns, operator, proxy } = await running({ common: "x" });
    const release = proxy.delayWatches(({ path }) => path.includes("/configmaps"));
    await cluster.delete("ConfigMap", `${ns}/common`);
    await cluster.apply(configMap(ns, "common", { value: "theirs" }), app(ns, "web", {}));
    await eventually(() => expect(proxy.objectWrites).toMatchObject([{ method: "DELETE", status: 409 }]));
    release();
    await operator.settled();
    expect(await cluster.get("ConfigMap", `${ns}/common`)).toMatchObject({ data: { value: "theirs" } });
  });

  it("prunes an object that loses its label just as it ceases to be wanted", async () => {
    const { ns, operator, proxy } = await running({ common: "x" });
    const refusal = proxy.inject(({ path }) => path.includes("/configmaps/common"), { answer: 503 });
    await cluster.patch("ConfigMap", `${ns}/common`, { metadata: { labels: null } });
    await eventually(() => expect(refusal.hits).toBeGreaterThan(0));
    await cluster.apply(app(ns, "web", {}));
    await operator.settled();
    refusal();
    await cluster.untilGone("ConfigMap", `${ns}/common`);
  });

  it("waits out the grace for a parent that vanished unseen, which can come back with a new uid", async () => {
    const { ns, operator, proxy } = await running();
    await operator.stop();
    await cluster.delete("App", `${ns}/web`);
    const patient = await cluster.operator({ proxy, orphanGraceMs: 3_600_000 });
    await patient.settled();
    await cluster.apply(app(ns, "web", { guard: "g" }));
    await cluster.untilReason("App", `${ns}/web`);
    expect(steps(proxy)).toEqual([]);
    await patient.stop();
    await cluster.delete("App", `${ns}/web`);
    await cluster.operator({ orphanGraceMs: 300 });
    await cluster.untilGone("Guard", `${ns}/g`);
  });

  it("keeps outputs under Keep, across a restart, and passes them in place to the next parent", async () => {
    const { ns, operator, proxy } = await running({ common: "x", deletionPolicy: "Keep" });
    const { metadata } = await cluster.get("ConfigMap", `${ns}/common`);
    await cluster.delete("App", `${ns}/web`);
    await operator.settled();
    await operator.stop();
    await (await cluster.operator({ proxy })).settled();
    await cluster.apply(app(ns, "next", { common: "y" }));
    await cluster.until("ConfigMap", `${ns}/common`, { metadata: { uid: metadata.uid }, data: { value: "y" } });
  });

  it("keeps the outputs of a parent that is deleted with --cascade=orphan, while another finalizer holds it", async () => {
    const { ns, operator } = await running();
    await cluster.patch("App", `${ns}/web`, { metadata: { finalizers: ["example.org/theirs"] } });
    await cluster.client.call("DELETE", `/apis/test.example/v1/namespaces/${ns}/apps/web`, {
      body: { propagationPolicy: "Orphan" },
    });
    await cluster.patch("App", `${ns}/web`, { metadata: { finalizers: ["example.org/theirs"] } });
    await operator.settled();
    await operator.stop();
    await (await cluster.operator()).settled();
    expect(await cluster.get("Route", `${ns}/web`)).toBeDefined();
  });

  it("records Keep on its outputs even while the parent is broken", async () => {
    const { ns } = await running({ common: "x" });
    await cluster.apply(app(ns, "web", { crash: true, deletionPolicy: "Keep" }));
    await cluster.until("ConfigMap", `${ns}/common`, {
      metadata: { annotations: { [MARK]: expect.stringContaining('"Keep"') } },
    });
  });
});

describe("drift", () => {
  it("is undone in place on a whole object, while others' ordinary metadata stays", async () => {
    const { ns, operator } = await running({ guard: "g", commonMetadata: { labels: { team: "a", old: "x" } } });
    const tampered = await cluster.patch("Guard", `${ns}/g`, {
      metadata: { labels: { theirs: "1" }, annotations: { "dry-run": "true", note: "hello" } },
      spec: { hole: 80 },
    });
    await cluster.apply(app(ns, "web", { guard: "g", commonMetadata: { labels: { team: "b" } } }));
    await operator.settled();
    const { spec, metadata } = await cluster.get("Guard", `${ns}/g`);
    expect([spec, metadata.uid]).toEqual([{ rule: "allow" }, tampered.metadata.uid]);
    expect(metadata.labels).toEqual({ "app.kubernetes.io/managed-by": "meshwright", team: "b", theirs: "1" });
    expect(Object.keys(metadata.annotations)).toEqual([MARK, "note"]);
  });

  it("leaves others' fields on any other object, also when it is pruned", async () => {
    const { ns, operator } = await running({ common: "x" });
    await cluster.patch("ConfigMap", `${ns}/common`, { data: { value: "edited", theirs: "1" } });
    await cluster.until("ConfigMap", `${ns}/common`, { data: { value: "x", theirs: "1" } });
    await cluster.delete("App", `${ns}/web`);
    await operator.settled();
    const { data, metadata } = await cluster.get("ConfigMap", `${ns}/common`);
    expect([data, metadata.labels, metadata.annotations]).toEqual([{ theirs: "1" }, undefined, undefined]);
  });
});

describe("quiet when converged", () => {
  it("writes nothing after a restart, though the server defaults and rewrites a Deployment", async () => {
    const { ns, operator, proxy } = await running({ image: "web:1", guard: "g", common: "x" });
    await cluster.patch("Deployment", `${ns}/web`, { spec: { replicas: 7 } });
    await operator.settled();
    await operator.stop();
    await (await cluster.operator({ proxy })).settled();
    expect(proxy.exchanges.filter(({ method }) => method !== "GET")).toEqual([]);
    await cluster.patch("Deployment", `${ns}/web`, [
      { op: "replace", path: "/spec/template/spec/containers/0/image", value: "x" },
    ]);
    await cluster.until("Deployment", `${ns}/web`, {
      spec: { replicas: 7, template: { spec: { containers: [{ image: "web:1" }] } } },
    });
  });

  it("notices a fight, slows down, and names the other field manager", async () => {
    const { ns, proxy } = await running();
    const tamper = () => cluster.patch("Guard", `${ns}/g`, { spec: { rule: "open" } });
    proxy.onWrite = async ({ path }) => void (path.includes("/guards") && (await tamper()));
    await tamper();
    const status = await cluster.untilReason("App", `${ns}/web`, "Fight");
    expect(status.problems[0].message).toContain('"test"');
    expect(proxy.objectWrites.length).toBeLessThan(12);
  });
});

describe("failures", () => {
  it("give a terminal condition for an immutable field, and hold up no other object", async () => {
    const { ns } = await running({ image: "web:1" });
    await cluster.apply(app(ns, "web", { image: "web:1", tier: "other", common: "x" }));
    const status = await cluster.untilReason("App", `${ns}/web`, "ImmutableField");
    expect(status.conditions).toContainEqual(expect.objectContaining({ type: "Stalled", status: "True" }));
    await cluster.until("ConfigMap", `${ns}/common`);
  });

  it("never show a Secret's value, even when the server quotes it", async () => {
    const { ns, operator, proxy } = await running({ copy: "source" });
    const value = "hunter2-hunter2";
    proxy.inject(({ isWrite, path }) => isWrite && path.includes("/secrets"), {
      answer: 400,
      message: `bad ${value} ${btoa(value)}`,
    });
    await cluster.apply(secret(ns, "source", { password: value }));
    const status = await cluster.untilReason("App", `${ns}/web`, "Rejected");
    await eventually(async () => expect(await cluster.events("App", "web", ns)).toHaveLength(1));
    const everything = JSON.stringify([status, operator.logs, await cluster.list("Event")]);
    expect(everything).toContain("bad <hidden> <hidden>");
    expect(everything).not.toMatch(new RegExp(`${value}|${btoa(value)}`));
  });
});

describe("the cache", () => {
  it("follows named Secrets with one metadata watch, and fetches no other body", async () => {
    const { ns, operator, proxy } = await running({ copy: "one" }, (ns) => app(ns, "second", { copy: "two" }));
    await cluster.apply(["one", "two", "unrelated"].map((name) => secret(ns, name, { a: name })));
    await operator.settled();
    expect(
      proxy.openWatches.filter((path) => path.includes("/secrets") && !path.includes("labelSelector")),
    ).toHaveLength(1);
    expect(proxy.exchanges.filter(({ path }) => path.includes("unrelated"))).toEqual([]);
    const held = operator.view
      .watches()
      .flatMap((watch) => watch.held().map(({ name }) => `${name.namespace}/${name.name}`));
    expect(held).toContain(`${ns}/one`);
    expect(held).not.toContain(`${ns}/unrelated`);
  });

  it("closes a watch that nothing reads any more", async () => {
    const { ns, proxy } = await running({ signalled: true });
    expect(proxy.openWatches.join()).toContain("/signals");
    await cluster.apply(app(ns, "web", {}));
    await eventually(() => expect(proxy.openWatches.join()).not.toContain("/signals"));
  });
});
