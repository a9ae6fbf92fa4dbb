// The brake, suspension and reservations, as any controller gets them. On virtual time.
import { describe, expect, it } from "vitest";
import { ApiError } from "../../src/kube/errors.js";
import { DEFAULT_BRAKE } from "../../src/runtime/api/holds.js";
import { ConfigMap, defineController, defineKind, output } from "../../src/runtime/index.js";
import { drain } from "../support/virtual-clock.js";
import { App, apps, Guard, manifest, Route } from "./fixture.js";
import { rig } from "./rig.js";

const HOUR = 3_600_000;
const Claim = defineKind({
  group: "",
  version: "v1",
  kind: "PersistentVolumeClaim",
  plural: "persistentvolumeclaims",
  namespaced: true,
});

/** `rule` is as in `20 ConfigMap`, then optionally the prefix of their names and their namespace. `tier` is their key. */
const many = defineController({
  ...{ name: "apps", for: App, writes: [ConfigMap, Claim, Route], doors: [Route] },
  derive({ parent: { spec } }) {
    const objects = spec.rule.split(", ").flatMap((term) => {
      const [count, kindName, prefix = "o", namespace = "n"] = term.split(" ");
      const kind = [ConfigMap, Claim, Route].find(({ kind }) => kind.endsWith(kindName))!;
      const content = { data: { [spec.tier]: spec.solo ?? "x" } };
      return Array.from({ length: Number(count) }, (_, i) =>
        output(kind, { metadata: { namespace, name: prefix + i }, ...content }, { adopt: true }),
      );
    });
    return { objects, selectsNothing: spec.signalled };
  },
});

const web = (rule: string, spec = {}, annotations = {}, name = "web") =>
  manifest("App", "n", name, { rule, ...spec }, { annotations });
const approved = (token: string) => ({ "meshwright.dev/approve": token });
const SUSPENDED = { "meshwright.dev/suspend": "true" };

async function braked(objects: object[], brake = {}, options = {}) {
  const r = await rig(objects, {
    controllers: [many],
    brake: { ...DEFAULT_BRAKE, holdMs: HOUR, ...brake },
    ...options,
  });
  await drain();
  const writes = () => r.tried().filter((what) => !what.includes("meshwright-"));
  const earlier = writes().length;
  return Object.assign(r, {
    writes: () => writes().slice(earlier),
    hold: () => r.engine.view.holds()[0],
    set: (object, how?) => r.put(object, how).then(drain),
    recordWrites: () => r.tried().filter((what) => what.includes("-holds-")).length,
    /** All that a process which starts now would find. */
    stored: () => r.engine.view.objects().flatMap(({ live }) => live ?? []),
  });
}

describe("deletions", () => {
  it.each([
    [20, 10, 0],
    [20, 9, 11],
    [30, 15, 0],
    [30, 14, 16],
    [10, 0, 0],
  ])("from %i objects to %i hold %i", async (before, after, held) => {
    const r = await braked([web(`${before} ConfigMap`)]);
    await r.set(web(`${after} ConfigMap`));
    expect([r.hold()?.deletions ?? 0, r.writes().length]).toEqual([held, before - after - held]);
    expect(r.reasons()).toEqual(held ? ["DeletionsHeld"] : []);
  });

  it("are not held while the brake is off, and are by other numbers if those are set", async () => {
    const [off, strict] = [
      await braked([web("30 ConfigMap")], { holdMs: 0 }),
      await braked([web("30 ConfigMap")], { above: 2, share: 0.05 }),
    ];
    await off.set(web("0 ConfigMap"));
    await strict.set(web("27 ConfigMap"));
    expect([off.writes().length, off.tried().join().includes("holds"), strict.hold().deletions]).toEqual([
      30,
      false,
      3,
    ]);
  });

  it("are held however few, if the selector matches nothing", async () => {
    const r = await braked([web("2 ConfigMap")]);
    await r.set(web("0 ConfigMap", { signalled: true }));
    expect([r.hold().deletions, r.writes()]).toEqual([2, []]);
  });

  it("stay held when the mistake makes as many new objects", async () => {
    const r = await braked([web("20 ConfigMap")]);
    await r.set(web("20 ConfigMap typo"));
    await r.clock.advance(120_000);
    expect([r.hold().deletions, r.writes().filter((what) => what.startsWith("delete"))]).toEqual([20, []]);
  });

  it("include the loss of all our keys", async () => {
    const r = await braked([web("20 ConfigMap")]);
    await r.set(web("20 ConfigMap", { tier: "typo" }));
    expect([r.hold().deletions, r.writes()]).toEqual([20, []]);
  });

  it("include what a waiting rival would overwrite", async () => {
    const r = await braked([web("20 ConfigMap")]);
    await r.set(web("20 ConfigMap", { solo: "theirs" }, {}, "rival"));
    await r.set(web("0 ConfigMap"));
    expect([r.hold().id.parent, r.writes(), new Set(r.reasons("rival"))]).toEqual(["n/web", [], new Set(["Conflict"])]);
  });

  it.each([
    [5000, 10, 9],
    [7000, 20, 0],
  ])("that trickle in every %i ms count together for a minute", async (pause, deleted, held) => {
    const r = await braked([web("20 ConfigMap")]);
    for (let left = 19; left >= (held ? 1 : 0); left--)
      await r.put(web(`${left} ConfigMap`)).then(() => r.clock.advance(pause));
    expect([r.writes().length, r.hold()?.deletions ?? 0]).toEqual([deleted, held]);
  });

  it("that fail count once, however often they are tried", async () => {
    const r = await braked([web("12 ConfigMap")]);
    r.beforeWrite = () => Promise.reject(new ApiError(500, "no"));
    await r.set(web("2 ConfigMap"));
    await r.clock.advance(2000);
    expect([r.hold(), r.writes().length > 30]).toEqual([undefined, true]);
  });

  it("of doors are never held", async () => {
    const r = await braked([web("30 Route")]);
    await r.set(web("0 Route", { signalled: true }));
    expect([r.hold(), r.writes().length]).toEqual([undefined, 30]);
  });
});

describe("an ordinary deletion", () => {
  it("of a parent whose objects lie in one namespace needs nobody, but for its data", async () => {
    const parent = web("30 ConfigMap, 1 Claim v");
    const r = await braked([parent]);
    await r.set(parent, { deleted: true });
    expect([r.writes().length, r.hold().names]).toEqual([30, ["PersistentVolumeClaim n/v0"]]);
  });

  /** Each Guard that the parent's tier selects is an item with 12 objects. */
  const perGuard = defineController({
    ...{ name: "apps", for: App, each: Guard, writes: [ConfigMap] },
    prepare: ({ parent, read }) => ({
      shared: true,
      selectsNothing: !read.any(Guard, { matchLabels: { tier: parent.spec.tier } }),
    }),
    derive: ({ parent, item: { metadata } }) => ({
      objects: Array.from({ length: metadata.labels.tier === parent.spec.tier ? 12 : 0 }, (_, i) =>
        output(ConfigMap, { metadata: { namespace: "n", name: metadata.name + i } }),
      ),
    }),
  });
  const guard = (name: string, tier = "web") => manifest("Guard", "n", name, {}, { labels: { tier } });
  const reported = (tier: string, generation: number, observedGeneration: number) => ({
    ...manifest("App", "n", "web", { tier }, { generation }),
    status: { observedGeneration },
  });
  const running = (...guards) => braked([reported("web", 1, 1), ...guards], {}, { controllers: [perGuard] });

  it("of all that one item has needs nobody, even if nothing is left", async () => {
    const r = await running(guard("a"));
    await r.set(guard("a", "other"));
    expect([r.hold(), r.writes().length]).toEqual([undefined, 12]);
  });

  it("is not what an edit of the parent makes, nor once its status has caught up", async () => {
    const r = await running(guard("a"));
    await r.set(reported("wbe", 2, 1));
    await r.set(reported("wbe", 2, 2));
    expect([r.hold().deletions, r.writes()]).toEqual([12, []]);
  });

  it("needs nobody beside a hold, unless that is still growing", async () => {
    const r = await running(...["a", "b", "c", "d", "e"].map((name) => guard(name)));
    for (const name of ["a", "b", "c", "d"]) await r.set(guard(name, "wbe"));
    const { token, deletions } = r.hold();
    expect([deletions, r.writes().length]).toEqual([24, 24]);
    await r.clock.advance(61_000);
    await r.set(guard("e", "other"));
    expect([r.hold().token, r.writes().length]).toEqual([token, 36]);
  });

  it("of a Namespace waits while something of its parent's is held", async () => {
    const derive = ({ parent: { spec } }) => ({
      objects: spec.solo
        ? [
            output(Namespace, { metadata: { name: "db" } }),
            output(Claim, { metadata: { namespace: "db", name: "data" } }),
          ]
        : [],
    });
    const Namespace = defineKind({ ...Claim, kind: "Namespace", plural: "namespaces", namespaced: false });
    const controllers = [defineController({ name: "apps", for: App, writes: [Namespace, Claim], derive })];
    const r = await braked([web("", { solo: "yes" })], {}, { controllers });
    await r.set(web(""));
    expect([r.hold().deletions, r.writes()]).toEqual([2, []]);
  });

  it("is not the second item's within a minute, if the two are a mass", async () => {
    const r = await running(guard("a"), guard("b"), guard("c"));
    for (const name of ["a", "b"]) await r.set(guard(name, "wbe"));
    expect([r.hold().deletions, r.writes().length]).toEqual([12, 12]);
  });
});

describe("a change is judged whole", () => {
  /** Each of `rule` Routes needs a ConfigMap, and each pair belongs to a part that may wait for its stage. */
  const staged = defineController({
    ...{ name: "apps", for: App, writes: [ConfigMap, Route] },
    prepare: ({ parent: { spec } }) => ({
      shared: true,
      stages: new Map(["a", "b", "c", "d"].map((part) => [part, { name: part, waits: spec.solo?.includes(part) }])),
    }),
    each: ({ parent }) =>
      new Map(
        ["a", "b", "c", "d"].flatMap((part) =>
          Array.from({ length: Number(parent.spec.rule) }, (_, i) => [`${part}/${i}`, part + i]),
        ),
      ),
    derive({ item: name }) {
      const need = output(ConfigMap, { metadata: { namespace: "n", name } });
      return { objects: [need, output(Route, { metadata: { namespace: "n", name } }, { needs: [need] })] };
    },
  });

  it("with what waits for a stage or for other objects, and is approved once", async () => {
    const r = await braked([web("2")], {}, { controllers: [staged] });
    await r.set(web("0", { solo: "bcd" }));
    expect([r.hold().deletions, r.writes()]).toEqual([16, []]);
    const annotations = approved(r.hold().token);
    await r.set(web("0", { solo: "bcd" }, annotations));
    expect([r.hold(), r.writes().length]).toEqual([undefined, 4]);
    await r.clock.advance(2 * HOUR);
    await r.set(web("0", {}, annotations));
    expect([r.hold(), r.writes().length]).toEqual([undefined, 16]);
  });
});

describe("a hold", () => {
  async function held() {
    const r = await braked([web("20 ConfigMap")]);
    await r.set(web("0 ConfigMap"));
    return r;
  }

  it("ends with the mistake, and writes to nothing", async () => {
    const r = await held();
    await r.set(web("20 ConfigMap"));
    await r.clock.advance(60_000);
    expect([r.hold(), r.writes(), r.reasons()]).toEqual([undefined, [], []]);
  });

  it("lets the few go that are still unwanted once most is undone", async () => {
    const r = await held();
    await r.set(web("18 ConfigMap"));
    expect([r.hold(), r.writes()]).toEqual([undefined, ["delete o18", "delete o19"]]);
  });

  it("is released by its token, and by no other", async () => {
    const r = await braked([web("20 ConfigMap")]);
    await r.set(web("1 ConfigMap"));
    const former = r.hold().token;
    await r.set(web("0 ConfigMap", {}, approved(former)));
    expect(r.writes()).toEqual([]);
    await r.set(web("0 ConfigMap", {}, approved(r.hold().token)));
    expect([r.writes().length, r.hold()]).toEqual([20, undefined]);
  });

  it("is not released by the approval of the same mistake made before", async () => {
    const r = await held();
    const annotations = approved(r.hold().token);
    await r.set(web("0 ConfigMap", {}, annotations));
    await r.clock.advance(1000);
    for (const rule of ["20 ConfigMap", "0 ConfigMap"]) await r.set(web(rule, {}, annotations));
    expect(r.hold().deletions).toBe(20);
  });

  it("runs out, except for volumes, which are held alone too", async () => {
    const r = await braked([web("20 ConfigMap, 2 Claim v")], { holdMs: 60_000 });
    await r.set(web("20 ConfigMap, 1 Claim v"));
    expect([r.hold().deletions, r.hold().until]).toEqual([1, Infinity]);
    await r.set(web("0 ConfigMap, 1 Claim v"));
    await r.clock.advance(59_999);
    expect(r.writes()).toEqual([]);
    await r.clock.advance(600_000);
    expect([r.writes().length, r.hold().names]).toEqual([20, ["PersistentVolumeClaim n/v1"]]);
    await r.set(web("0 ConfigMap, 1 Claim v", {}, approved(r.hold().token)));
    expect(r.writes().at(-1)).toBe("delete v1");
  });

  it("outlives a time in which the controller cannot tell what it wants", async () => {
    const r = await held();
    const { token, until } = r.hold();
    await r.set(web("1 Nonsense"));
    await r.clock.advance(1000);
    await r.set(web("0 ConfigMap"));
    expect(r.hold()).toMatchObject({ token, until });
  });

  it("is stored once, however many deletions join it", async () => {
    const r = await braked([web("120 ConfigMap")], { holdMs: Infinity });
    for (let left = 50; left >= 0; left--) await r.put(web(`${left} ConfigMap`)).then(() => r.clock.advance(120_000));
    const record = r.stored().find(({ metadata }) => metadata.name.includes("-holds-"));
    expect([r.hold().deletions, r.recordWrites(), r.writes()]).toEqual([120, 1, []]);
    expect(record.data["state.json"].length).toBeLessThan(300);
  });

  it("gets its full time again when it grows", async () => {
    const r = await braked([web("30 ConfigMap")]);
    await r.set(web("10 ConfigMap"));
    await r.clock.advance(HOUR - 1000);
    await r.set(web("0 ConfigMap"));
    await r.clock.advance(HOUR - 1000);
    expect([r.hold().deletions, r.writes()]).toEqual([30, []]);
    await r.clock.advance(1000);
    expect(r.writes()).toHaveLength(30);
  });

  it("has a token that rests on no clock, so that a change can bring its approval along", async () => {
    const [seen, later] = [await held(), await braked([web("20 ConfigMap")])];
    await later.clock.advance(5 * HOUR);
    await later.set(web("0 ConfigMap", {}, approved(seen.hold().token)));
    expect([later.hold(), later.writes().length]).toEqual([undefined, 20]);
  });

  it("takes the token of the whole change, though that came bit by bit", async () => {
    const annotations = approved((await held()).hold().token);
    const r = await braked([web("20 ConfigMap")]);
    for (let left = 19; left >= 0; left--) await r.set(web(`${left} ConfigMap`, {}, annotations));
    expect([r.hold(), r.writes().length]).toEqual([undefined, 20]);
  });

  it("is not released by the token that approved the same loss of the same objects before", async () => {
    const r = await braked([web("20 ConfigMap")]);
    await r.set(web("20 ConfigMap", { tier: "typo" }));
    const first = approved(r.hold().token);
    await r.set(web("20 ConfigMap", { tier: "typo" }, first));
    expect([r.hold(), r.writes().length]).toEqual([undefined, 20]);
    await r.set(web("20 ConfigMap", {}, first));
    expect([r.hold().deletions, r.writes().length]).toEqual([20, 20]);
    await r.set(web("20 ConfigMap", {}, approved(r.hold().token)));
    expect([r.hold(), r.writes().length]).toEqual([undefined, 40]);
  });

  it("asks once, though the approved deletions outlast a restart", async () => {
    const r = await held();
    const parent = web("0 ConfigMap", {}, approved(r.hold().token));
    r.beforeWrite = (what) => (/^delete o1\d?$/.test(what) ? Promise.reject(new ApiError(500, "no")) : undefined);
    await r.set(parent);
    const next = await rig([parent, ...r.stored()], { controllers: [many] });
    await drain();
    expect([next.engine.view.holds(), next.tried().filter((what) => what.startsWith("delete")).length]).toEqual([
      [],
      11,
    ]);
  });

  it.each([
    ["its record", (record) => record],
    ["a damaged record", (record) => ({ ...record, data: { "state.json": "{" } })],
  ])("of a mistake that made as much as it deletes survives a restart with %s", async (_, damage) => {
    const r = await braked([web("20 ConfigMap")]);
    await r.set(web("20 ConfigMap typo"));
    const stored = r.stored().map((object) => (object.metadata.name.includes("-holds-") ? damage(object) : object));
    const next = await rig([web("20 ConfigMap typo"), ...stored], { controllers: [many] });
    await drain();
    expect([next.engine.view.holds()[0].token, next.tried()]).toEqual([r.hold().token, []]);
    await next.put(web("20 ConfigMap typo", {}, approved(r.hold().token))).then(drain);
    expect(next.tried().filter((what) => what.startsWith("delete"))).toHaveLength(20);
  });

  it("survives a restart with its token and its time, though what is left would not be held afresh", async () => {
    const r = await braked([web("14 ConfigMap")]);
    for (const left of [4, 0]) await r.set(web(`${left} ConfigMap`));
    const { token, until } = r.hold();
    const next = await rig([web("0 ConfigMap"), ...r.stored()], {
      controllers: [many],
      brake: { ...DEFAULT_BRAKE, holdMs: HOUR },
    });
    await next.clock.advance(30_000);
    expect([next.engine.view.holds()[0], next.attempts]).toMatchObject([{ token, until, deletions: 4 }, []]);
  });

  it.each([
    ["is deleted", false],
    ["vanishes", true],
  ])("begins when the parent %s, and is released by a mark on a held object", async (_, unseen) => {
    const spread = web("19 ConfigMap, 1 ConfigMap o elsewhere");
    const r = await braked([spread]);
    await r.put(spread, { deleted: true, unseen });
    if (unseen) r.relist("App");
    await r.clock.advance(120_000);
    expect([r.hold(), r.writes()]).toMatchObject([{ isParentGone: true, deletions: 20 }, []]);
    const { metadata, ...object } = await r.get(ConfigMap, "o7");
    await r.set({
      ...object,
      metadata: { ...metadata, annotations: { ...metadata.annotations, ...approved(r.hold().token) } },
    });
    expect(r.writes()).toHaveLength(20);
  });
});

describe("a suspended parent", () => {
  const guarded = (spec = {}, annotations = {}, name = "web") =>
    manifest("App", "n", name, { guard: "g", solo: "x", ...spec }, { annotations });
  const running = (...objects) => braked(objects, { holdMs: 0 }, { controllers: [{ ...apps, doors: [Route] }] });

  it("creates, updates, repairs and prunes nothing until it is resumed", async () => {
    const r = await running(guarded());
    await r.set(guarded({ rule: "new", solo: undefined, common: "c" }, SUSPENDED));
    await r.set(await r.get(Route, "web"), { deleted: true });
    expect([r.writes(), r.reasons()]).toEqual([[], ["Suspended"]]);
    await r.set(guarded({ rule: "new", solo: undefined, common: "c" }));
    expect(r.writes().sort()).toEqual(["apply common", "create web", "delete solo", "replace g"]);
  });

  it("still removes a route that is unwanted, or has lost its guard", async () => {
    const [unwanted, unguarded] = [await running(guarded()), await running(guarded())];
    await unwanted.set(guarded({ guard: undefined }, SUSPENDED));
    await unguarded.set(guarded({}, SUSPENDED));
    await unguarded.set(await unguarded.get(Guard, "g"), { deleted: true });
    expect([unwanted.writes(), unguarded.writes()]).toEqual([["delete web"], ["delete web"]]);
  });

  it("does not freeze what it shares with an active one", async () => {
    const sharing = (common: string, annotations, name?) =>
      guarded({ guard: undefined, solo: undefined, common }, annotations, name);
    const r = await running(sharing("a", {}));
    for (const next of [sharing("a", {}, "x"), sharing("b", SUSPENDED), sharing("b", {}, "x")]) await r.set(next);
    expect(r.writes()).toEqual(["apply common"]);
  });
});

describe("the names of a deleted parent", () => {
  const [holder, rival] = [web("1 ConfigMap"), web("1 ConfigMap", { solo: "theirs" }, {}, "rival")];
  async function pruned() {
    const r = await braked([holder], { holdMs: 0 });
    await r.set(rival);
    await r.put(holder, { deleted: true });
    await r.clock.advance(59_999);
    expect([r.writes(), r.reasons("rival")]).toEqual([["delete o0"], ["Conflict"]]);
    return r;
  }

  it("are its own again if it is restored within the grace", async () => {
    const r = await pruned();
    await r.put(holder);
    await r.clock.advance(120_000);
    expect([(await r.get(ConfigMap, "o0")).data, r.reasons()]).toEqual([{ web: "x" }, []]);
  });

  it("go to whoever waits when the grace is over", async () => {
    const r = await pruned();
    await r.clock.advance(1);
    expect((await r.get(ConfigMap, "o0")).data).toEqual({ web: "theirs" });
  });
});
