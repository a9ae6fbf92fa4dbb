// Random edits, typos, outages, restarts, lost state, approvals and undos, against two rules. The model knows nothing of
// the operator's state: it goes by what was put on the hub, and by each write that reaches a member.
import fc from "fast-check";
import { expect, it } from "vitest";
import { configMap } from "../support/manifests.js";
import { deliveryPlan, policy, webWith } from "../support/placement.js";
import { fleetRig, imageIn } from "./fleet-rig.js";

const SOAK_MS = 30_000;
const RINGS = { canary: "canary", early: "early", paris: "prod", rome: "prod" };
const NAMES = Object.keys(RINGS);
const EXTRAS = ["x", "y", "z"];

const ring = (name: string) => [{ matchLabels: { ring: name } }];
const planWith = (canary: string, onFailure: string) =>
  deliveryPlan("shop", {
    ...{ onFailure, progressDeadline: "1m", revisionHistoryLimit: 3 },
    stages: [
      { name: "canary", clusterSelectors: ring(canary), soak: "30s" },
      { name: "early", clusterSelectors: ring("early") },
      { name: "prod", clusterSelectors: ring("prod"), approval: true, maxInProgress: 1 },
    ],
  });
const policyWith = (namespace: string) => policy("shop", [{ namespaces: [namespace] }]);

const cluster = fc.constantFrom(...NAMES);
const action = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({ is: fc.constant("release"), isBad: fc.boolean(), extras: fc.subarray(EXTRAS) }),
  },
  { weight: 5, arbitrary: fc.record({ is: fc.constant("wait"), ms: fc.constantFrom(1000, 20_000, 40_000, 70_000) }) },
  { weight: 3, arbitrary: fc.record({ is: fc.constant("approve") }) },
  { weight: 2, arbitrary: fc.record({ is: fc.constantFrom("outage", "refused list", "drift"), cluster }) },
  { weight: 2, arbitrary: fc.record({ is: fc.constantFrom("restart", "undo", "mend") }) },
  { weight: 1, arbitrary: fc.record({ is: fc.constantFrom("lose state", "lose revisions", "prune plan") }) },
  { weight: 1, arbitrary: fc.record({ is: fc.constantFrom("policy typo", "plan typo") }) },
);

/** A release has one version on all its objects, so a cluster's objects show which releases they are from. */
const versionOf = (object): string => imageIn(object)?.replace("web:", "") ?? object.data.version;

async function play(actions, onFailure: string) {
  const rig = fleetRig(RINGS);
  const { hub, members, clock } = rig;
  const faults: string[] = [];
  const releases = new Map<string, string[]>();
  /** When the canary got each version, and which versions have had leave to go to a stage. */
  const onCanary = new Map<string, number>();
  const onEarly = new Set<string>();
  const approved = new Set(["0"]);
  const undoneTo = new Set(["0"]);
  const versions = new Map<string, string>();
  /** Those that have drifted, and whose revision has been lost, may lack objects until their stage comes. */
  const drifted = new Set<string>();
  const off = new Set<string>();
  let hasLostState = false;
  let latest = "0";

  const contentOf = (name: string) => [...members[name].list("Deployment"), ...members[name].list("ConfigMap")];
  function release(version: string, extras: string[]) {
    latest = version;
    releases.set(version, [...extras, "web"].sort());
    for (const name of EXTRAS) {
      if (extras.includes(name)) hub.put(configMap("shop", name, { version }));
      else hub.delete("ConfigMap", `shop/${name}`);
    }
    hub.put(webWith("shop", `web:${version}`));
  }

  function mayHave(name: string, version: string): boolean {
    if (name === "canary" || undoneTo.has(version)) return true;
    const hasSoaked = !version.includes("bad") && clock.now() >= (onCanary.get(version) ?? Infinity) + SOAK_MS;
    return hasSoaked && (name === "early" || (onEarly.has(version) && approved.has(version)));
  }

  release("0", ["x"]);
  await rig.apply(policyWith("shop"));
  await rig.start();
  await rig.pass(5000);
  await rig.apply(planWith("canary", onFailure));
  for (const name of NAMES) {
    members[name].onWrite = (object, isDeleted) => {
      const version = versionOf(object);
      if (isDeleted) {
        const lacking = [...releases].filter(([, names]) => !names.includes(object.metadata.name));
        if (!lacking.some(([one]) => mayHave(name, one))) faults.push(`${name} lost ${object.metadata.name} early`);
        return;
      }
      if (!mayHave(name, version)) faults.push(`${name} got ${version} early`);
      if (name === "canary" && !onCanary.has(version)) onCanary.set(version, clock.now());
      if (name === "early") onEarly.add(version);
    };
  }

  async function restartAfter(event: () => void) {
    rig.stop();
    event();
    await rig.start();
  }
  /** With the typo, the canary cluster is in the last stage, so nothing may move unless that is approved. */
  async function whileWrong(wrong: object, right: object) {
    await rig.apply(wrong);
    await rig.pass(40_000);
    await rig.apply(right);
  }
  const handlers = {
    release: ({ isBad, extras }) => release(`${releases.size}${isBad ? "bad" : ""}`, extras),
    wait: ({ ms }) => rig.pass(ms),
    async approve() {
      if (!rig.plan().stages?.some(({ token }) => token)) return;
      approved.add(versions.get(rig.plan().revision));
      await rig.approveStage();
    },
    async undo() {
      const to = rig
        .plan()
        .history?.slice(0, -1)
        .findLast(({ finished }) => finished);
      if (!to) return;
      undoneTo.add(versions.get(to.revision));
      await rig.undo(to.number);
    },
    outage: ({ cluster }) => off.add(cluster) && members[cluster].refuse(() => true),
    "refused list": ({ cluster }) => off.add(cluster) && members[cluster].refuse((kind) => kind === "ConfigMap"),
    drift: ({ cluster }) => drifted.add(cluster) && members[cluster].delete("Deployment", "shop/web"),
    mend() {
      for (const name of off) members[name].refuse(() => false);
      off.clear();
    },
    restart: () => rig.start(),
    "lose state": () => restartAfter(() => rig.lose("ConfigMap")),
    "lose revisions": () => restartAfter(() => rig.lose("Secret")),
    async "prune plan"() {
      hub.delete("DeliveryPlan", "shop");
      await rig.pass(20_000);
      await rig.apply(planWith("canary", onFailure));
    },
    "policy typo": () => whileWrong(policyWith("shpo"), policyWith("shop")),
    "plan typo": () => whileWrong(planWith("canray", onFailure), planWith("canary", onFailure)),
  };

  function checkAtRest() {
    for (const name of NAMES) {
      const content = contentOf(name);
      const seen = [...new Set(content.map(versionOf))];
      const isWhole =
        seen.length === 1 && `${content.map(({ metadata }) => metadata.name).sort()}` === `${releases.get(seen[0])}`;
      if (isWhole) halfWritten.delete(name);
      // A cluster that refuses a write cannot be kept whole, and one whose revision is lost cannot be mended.
      else if (off.has(name) || (hasLostState && drifted.has(name))) halfWritten.add(name);
      else if (!(hasLostState && halfWritten.has(name))) faults.push(`${name} has a mixture of ${seen}`);
    }
  }
  const halfWritten = new Set<string>();

  for (const next of actions) {
    hasLostState ||= /^(lose|prune)/.test(next.is);
    await handlers[next.is](next);
    await rig.pass();
    const { hubRevision, history = [] } = rig.plan();
    versions.set(hubRevision, latest);
    // A rollback goes to a revision that has passed every stage.
    for (const { revision, finished } of history)
      if (finished && onFailure === "Rollback") undoneTo.add(versions.get(revision));
    if (!rig.policyView().hold) checkAtRest();
  }

  // Whatever has happened, a good release then reaches every cluster.
  handlers.mend();
  release("final", EXTRAS);
  for (let round = 0; round < 3; round++) {
    await rig.pass(round === 1 ? 1000 : 70_000);
    versions.set(rig.plan().hubRevision, latest);
    await handlers.approve();
  }
  const ending = [rig.images(), rig.counts("ConfigMap"), rig.isReady(rig.plan())];
  rig.stop();
  expect([faults, rig.errors]).toEqual([[], []]);
  expect(ending).toEqual([NAMES.map(() => "web:final"), NAMES.map(() => EXTRAS.length), true]);
}

it("gives no cluster a revision before its stage allows it, and leaves none with a mixture of two", async () => {
  const actions = fc.array(action, { minLength: 10, maxLength: 25, size: "max" });
  const holds = fc.asyncProperty(actions, fc.constantFrom("Stop", "Rollback"), play);
  await fc.assert(holds, { seed: Number(process.env.MODEL_SEED ?? 7), numRuns: Number(process.env.MODEL_RUNS ?? 15) });
});
