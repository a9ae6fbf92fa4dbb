import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { advance } from "../../src/controllers/placement/rollout/advance.js";
import { cut } from "../../src/controllers/placement/rollout/history.js";
import { configMap, namespace, render } from "../support/manifests.js";
import { deliveryPlan, deployment, managedCluster, policy } from "../support/placement.js";

/** A fleet in which a cluster takes at once what it is allowed. Every version starts healthy unless it is `bad`. */
function fleet(stages: Record<string, { clusters: string[]; [field: string]: unknown }>) {
  const names = Object.values(stages).flatMap(({ clusters }) => clusters);
  const world = {
    ...{ now: 0, version: "1", approval: undefined, isSuspended: false, state: undefined },
    has: Object.fromEntries(names.map((name) => [name, "1"])),
    /** What to say of a cluster in place of the truth. */
    seen: {},
    step() {
      const factsOf = (name: string) => {
        const revision = world.has[name];
        const health = revision === "bad" ? { is: "progressing", message: "" } : { is: "healthy" };
        const isCompared = !world.state;
        return { name, revision, isCompared, isInStep: true, health, isDoubted: false, ...world.seen[name] };
      };
      const facts = {
        ...{
          plan: "p",
          isStaged: true,
          variantOf: () => undefined,
          isHeld: false,
          isStillServed: () => false,
          settleMs: 0,
          deadlineMs: 600,
          now: world.now,
          approval: world.approval,
          isSuspended: world.isSuspended,
        },
        stages: Object.entries(stages).map(([name, { clusters, ...stage }]) => ({
          stage: { name, soak: "0s", maxFailures: 0, ...stage },
          clusters: clusters.map(factsOf),
        })),
        passed: (time: number) => time <= world.now,
      };
      const rollout = advance(cut(world.state, world.version, world.now, 0), facts);
      world.state = JSON.parse(JSON.stringify(rollout.state));
      for (const { name, revision } of rollout.state.clusters) world.has[name] = revision;
      return rollout;
    },
    /** Steps until nothing more happens, and gives each stage's state. */
    rest() {
      for (let turn = 0; turn < 2 * names.length + 2; turn++) world.step();
      return world
        .step()
        .stages.map(({ state }) => state)
        .join();
    },
    versions: () => Object.values(world.has).join(),
  };
  world.step();
  return world;
}

const [canary, rest] = [{ clusters: ["a"] }, { clusters: ["b", "c"] }];

describe("a rollout", () => {
  it("has nothing to soak on a fleet that is in step", () => {
    expect(fleet({ canary: { ...canary, soak: "1h" }, rest }).step().isFinished).toBe(true);
  });

  it.each([
    [1, 1],
    [3, 3],
    ["25%", 2],
    ["1%", 1],
    ["100%", 10],
    [undefined, 10],
  ])("with maxInProgress %s changes %i of ten", (maxInProgress, expected) => {
    const world = Object.assign(fleet({ all: { clusters: [..."abcdefghij"], maxInProgress } }), { version: "bad" });
    world.rest();
    expect(world.versions().match(/bad/g)).toHaveLength(expected);
  });

  it("soaks from the last time that a cluster became healthy, and a moment of loading costs nothing", () => {
    const world = Object.assign(fleet({ canary: { ...canary, soak: "1s" }, rest }), { version: "2" });
    expect(world.rest()).toBe("Soaking,Waiting");
    Object.assign(world, { now: 500, seen: { a: { health: { is: "progressing" } } } }).rest();
    Object.assign(world, { now: 600, seen: {} }).rest();
    Object.assign(world, { now: 1000, seen: { a: { health: undefined } } }).rest();
    expect(Object.assign(world, { now: 1599, seen: {} }).rest()).toBe("Soaking,Waiting");
    expect(Object.assign(world, { now: 1600 }).rest()).toBe("Done,Done");
  });

  it.each([[{ isDoubted: true }], [{ health: undefined }]])("does not go past a cluster with %j", (seen) => {
    const world = Object.assign(fleet({ canary: { ...canary, soak: "1s" }, rest }), { version: "2" });
    world.rest();
    Object.assign(world, { now: 5000, seen: { a: seen } }).rest();
    expect(world.versions()).toBe("2,1,1");
  });

  it("fails at the deadline, and sends a correction first to the cluster that ails", () => {
    const world = Object.assign(fleet({ all: { clusters: ["a", "b", "c"], maxInProgress: 1 } }), { version: "2" });
    world.step();
    world.step();
    world.seen = { b: { health: { is: "progressing" } } };
    expect([world.rest(), Object.assign(world, { now: 600 }).rest(), world.versions()]).toEqual([
      "InProgress",
      "Failed",
      "2,2,1",
    ]);
    Object.assign(world, { version: "3" }).step();
    expect(world.versions()).toBe("2,3,1");
  });

  it("sends a version that was reverted through the stages again, with a new token", () => {
    const world = Object.assign(fleet({ canary, rest: { ...rest, approval: true, soak: "1s" } }), { version: "2" });
    world.rest();
    world.approval = world.step().stages[1].token;
    expect(world.rest()).toBe("Done,Soaking");
    Object.assign(world, { version: "1" }).step();
    expect([world.versions(), world.step().isFinished]).toEqual(["1,1,1", true]);
    expect([Object.assign(world, { version: "2" }).rest(), world.versions()]).toEqual([
      "Done,AwaitingApproval",
      "2,1,1",
    ]);
  });

  it("lets nobody in while it is suspended", () => {
    const world = Object.assign(fleet({ canary, rest }), { version: "2", isSuspended: true });
    expect([world.rest(), world.versions()]).toEqual(["Waiting,Waiting", "1,1,1"]);
  });

  it("never gives a later stage a bad version, whatever came before", () => {
    const change = fc.record({ version: fc.constantFrom("1", "2", "3", "bad"), steps: fc.nat(4), wait: fc.nat(900) });
    const holds = fc.property(fc.array(change, { maxLength: 20 }), (changes) => {
      const world = fleet({ canary: { ...canary, soak: "1s" }, rest: { ...rest, maxInProgress: 1 } });
      for (const { version, steps, wait } of changes) {
        Object.assign(world, { version, now: world.now + wait });
        for (let step = 0; step < steps; step++) world.step();
        expect([world.has.b, world.has.c]).not.toContain("bad");
      }
    });
    fc.assert(holds, { seed: 19, numRuns: 300 });
  });
});

describe("render", () => {
  const rendered = (spec: object, delivery = "ocm") => {
    const clusters = [managedCluster("big", { size: "large" }), managedCluster("small")];
    const objects = [
      namespace("n"),
      deployment("n", "web"),
      configMap("n", "c", { a: "1" }),
      policy("p", [{ namespaces: ["n"] }]),
    ];
    return render([clusters, objects, deliveryPlan("p", spec)], {
      controllers: "placement",
      instance: "hub",
      flags: { delivery },
    });
  };
  const large = [{ matchLabels: { size: "large" } }];
  const override = (patch: object[], objects: object = { resource: "deployments" }) => ({
    overrides: [{ clusterSelectors: large, objects, patch }],
  });

  it("shows every stage's objects, with their overrides", async () => {
    const stages = [{ name: "first", clusterSelectors: large, approval: true }];
    const { ofKind, reasons } = await rendered({
      stages,
      ...override([{ op: "add", path: "/spec/replicas", value: 5 }]),
    });
    const replicas = ofKind("ManifestWork").flatMap(({ metadata, spec }) =>
      spec.workload.manifests.map((m) => `${metadata.namespace} ${m.kind} ${m.spec?.replicas}`),
    );
    expect([replicas.sort(), reasons]).toEqual([
      ["big ConfigMap undefined", "big Deployment 5", "small ConfigMap undefined", "small Deployment undefined"],
      [],
    ]);
  });

  it.each([
    [
      override([{ op: "replace", path: "/spec/replicas", value: 5 }]),
      "OverrideFailed",
      "(replace /spec/replicas) names a field that is not there",
    ],
    [override([{ op: "replace", path: "/metadata/name", value: "x" }]), "OverrideFailed", "changes what the object is"],
    [override([{ op: "remove", path: "/metadata" }]), "OverrideFailed", "changes what the object is"],
    [override([{ op: "add", path: "/spec/x" }]), "OverrideFailed", "has no value"],
    [override([{ op: "test", path: "/kind", value: "Job" }]), "OverrideFailed", "finds another value"],
    [override(Array(9).fill({ op: "copy", from: "/spec", path: "/spec/x" })), "OverrideFailed", "limit of 8 copies"],
    [
      override([{ op: "remove", path: "/spec" }], { resource: "deployment" }),
      "SelectsNothing",
      "none of the policy's objects",
    ],
    [
      { stages: [{ name: "a", clusterSelectors: [{ matchLabels: { size: "lrage" } }] }] },
      "SelectsNothing",
      "Stage a has none",
    ],
    [{ stages: [{ name: "a", maxFailures: -1 }] }, "Invalid", "from 0% to 100%"],
    [{ stages: [{ name: "a" }, { name: "a" }] }, "Invalid", "a name of its own"],
    [{ stages: [{ name: "a", maxInProgress: "0%" }] }, "Invalid", "from 1% to 100%"],
  ])("tells of %j", async (spec, reason, message) => {
    expect((await rendered(spec)).problems).toContainEqual(
      expect.objectContaining({ reason, message: expect.stringContaining(message) }),
    );
  });

  it("refuses a plan when another controller delivers", async () => {
    expect((await rendered({}, "none")).reasons).toEqual(["NotDelivering"]);
  });
});
