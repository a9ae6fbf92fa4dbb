// Back-off, graces, pacing and turns, on virtual time.
import { describe, expect, it } from "vitest";
import { ApiError, ConnectionError } from "../../src/kube/errors.js";
import { at } from "../../src/kube/time.js";
import { ConfigMap, defineController, defineIndex, output } from "../../src/runtime/index.js";
import { withResolvers } from "../support/operator.js";
import { drain, VirtualClock } from "../support/virtual-clock.js";
import { App, app, Guard, manifest } from "./fixture.js";
import { rig } from "./rig.js";

const web = (spec: object = { solo: "x" }) => app("n", "web", spec);
const gaps = ({ attempts }) => attempts.slice(1).map(({ at }, index) => at - attempts[index].at);
const within = (least: number, most: number) =>
  expect.toSatisfy((ms) => ms >= least && ms <= most + 1, `${least} to ${most}`);
const refusing = (error: Error) => () => Promise.reject(error);
const solo = (value: string, options = {}, name = "solo") =>
  output(ConfigMap, { metadata: { namespace: "n", name }, data: { value } }, options);
const controller = (derive, parts = {}) => [
  defineController({ name: "apps", for: App, writes: [ConfigMap], derive, ...parts }),
];

async function running(spec?: object, options?) {
  const engine = await rig([web(spec)], options);
  await drain();
  engine.attempts.length = 0;
  return engine;
}

describe("a write that fails", () => {
  it("is tried again after 200 ms, then at doubling intervals of up to 30 s", async () => {
    const r = await running();
    r.beforeWrite = refusing(new ApiError(500, "no"));
    await r.put(web({ solo: "y" }));
    await r.clock.advance(150_000);
    const ceilings = [200, 400, 800, 1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000];
    expect(gaps(r).slice(0, 10)).toEqual(ceilings.map((ms) => within(0.75 * ms, ms)));
  });

  it("waits for as long as Retry-After asks", async () => {
    const r = await running();
    r.beforeWrite = refusing(ApiError.fromStatus(429, {}, "7"));
    await r.put(web({ solo: "y" }));
    await r.clock.advance(15_000);
    expect(gaps(r)).toEqual([7000, 7000]);
  });

  it("does not delay other content, and leaves no back-off behind once one works", async () => {
    const r = await running();
    r.beforeWrite = refusing(new ApiError(422, "no"));
    await r.put(web({ solo: "y" }));
    await r.clock.advance(60_000);
    r.beforeWrite = () => undefined;
    await r.put(web({ solo: "z" }));
    await drain();
    expect([(await r.get(ConfigMap, "solo")).data, r.reasons()]).toEqual([{ value: "z" }, []]);
    r.beforeWrite = refusing(new ApiError(422, "no"));
    r.attempts.length = 0;
    await r.put(web({ solo: "y" }));
    await r.clock.advance(201);
    expect(r.attempts).toHaveLength(2);
  });

  it("is tried at once after five lost races, and only then is a problem", async () => {
    const r = await running();
    r.beforeWrite = refusing(new ApiError(409, "changed"));
    await r.put(web({ solo: "y" }));
    await r.clock.advance(0);
    expect([gaps(r), r.reasons()]).toEqual([[0, 0, 0, 0, 0], ["RequestFailed"]]);
  });

  it("keeps its growing back-off although the reads between the tries fail for a while too", async () => {
    const r = await running();
    r.beforeWrite = r.beforeRead = refusing(new ApiError(500, "no"));
    await r.put(web({ solo: "y" }));
    await r.clock.advance(60_000);
    r.beforeRead = () => undefined;
    await r.clock.advance(120_000);
    expect(gaps(r).slice(1, 3)).toEqual([within(22_500, 30_000), within(22_500, 30_000)]);
  });

  it("is not sent again if the wish has gone meanwhile", async () => {
    const r = await running();
    r.beforeWrite = refusing(new ApiError(500, "no"));
    await r.put(web({ solo: "y" }));
    await drain();
    await r.put(web());
    await r.clock.advance(60_000);
    expect([r.tried(), r.reasons()]).toEqual([["apply solo"], []]);
  });
});

describe("pacing", () => {
  it("batches updates by minIntervalMs, and sends only the last", async () => {
    const r = await running(undefined, {
      controllers: controller(({ parent }) => ({ objects: [solo(parent.spec.solo, { minIntervalMs: 1000 })] })),
    });
    for (const value of "abc") await r.put(web({ solo: value })).then(() => r.clock.advance(300));
    expect(r.attempts).toEqual([]);
    await r.clock.advance(100);
    expect([r.attempts, (await r.get(ConfigMap, "solo")).data]).toEqual([
      [{ what: "apply solo", at: 1000 }],
      { value: "c" },
    ]);
  });

  it("gives a delayed update's successor its own time, though that is later", async () => {
    const derive = ({ parent: { spec } }) => ({
      objects: [solo(spec.solo, { minIntervalMs: spec.solo === "slow" ? 5000 : 1000 })],
    });
    const r = await running(undefined, { controllers: controller(derive) });
    for (const value of ["quick", "slow"]) await r.put(web({ solo: value })).then(drain);
    await r.clock.advance(10_000);
    expect(r.attempts).toEqual([{ what: "apply solo", at: 5000 }]);
  });

  it("takes ten deletions in a row for no fight", async () => {
    const r = await running();
    for (let round = 0; round < 10; round++) await r.put(await r.get(ConfigMap, "solo"), { deleted: true }).then(drain);
    expect([r.attempts.length, r.reasons()]).toEqual([10, []]);
  });

  it("slows a fight from the fifth repair, and forgets it after 45 s of calm", async () => {
    const r = await running();
    const edit = async () => r.put({ ...(await r.get(ConfigMap, "solo")), data: { value: "theirs" } });
    for (const wait of [0, 0, 0, 0, 0, 1000, 2000, 4000]) await edit().then(() => r.clock.advance(wait));
    await r.clock.advance(44_999);
    expect([gaps(r), r.reasons()]).toEqual([[0, 0, 0, 0, 1000, 2000, 4000], ["Fight"]]);
    await r.clock.advance(1);
    await edit().then(drain);
    expect([r.attempts.at(-1).at, r.reasons()]).toEqual([r.clock.elapsedMs, []]);
  });

  describe("with onFight", () => {
    const onFight = { severity: "Warning", reason: "LeftAlone", message: "", remedy: "" };
    const derive = ({ parent }) => ({ objects: [solo(parent.spec.solo, { onFight })] });
    const start = () => running({ solo: "ours" }, { controllers: controller(derive) });
    async function putBack(r, value: string, thenMs: number) {
      await r.put({ ...(await r.get(ConfigMap, "solo")), data: { value } });
      await r.clock.advance(thenMs);
      return (await r.get(ConfigMap, "solo")).data.value;
    }

    it.each([1000, 120_000])("gives way to content that is put back three times, %i ms apart", async (gapMs) => {
      const r = await start();
      for (let repairs = 0; repairs < 3; repairs++) expect(await putBack(r, "theirs", gapMs)).toBe("ours");
      expect([await putBack(r, "theirs", 600_000), r.reasons()]).toEqual(["theirs", ["LeftAlone"]]);
      expect([await putBack(r, "other", 1000), r.reasons()]).toEqual(["ours", []]);
    });

    it("does not count our own update among the three", async () => {
      const r = await start();
      await r.put(web({ solo: "new" })).then(drain);
      for (let repairs = 0; repairs < 3; repairs++) expect(await putBack(r, "ours", 1000)).toBe("new");
    });
  });

  it("slows a derivation that answers each of its writes with another wish", async () => {
    const derive = ({ read }) => ({
      objects: [solo(`${read.output(ConfigMap, { namespace: "n", name: "solo" })?.data.value}+`)],
    });
    const r = await rig([web()], { controllers: controller(derive) });
    await r.clock.advance(7000);
    expect([gaps(r).filter((ms) => ms > 0), r.reasons()]).toEqual([[1000, 2000, 4000], ["DerivationFailed"]]);
  });
});

describe("a parent that vanishes unseen", () => {
  async function orphaned() {
    const r = await running();
    await r.clock.advance(100_000);
    await r.put(web(), { deleted: true, unseen: true });
    r.relist("App");
    await r.clock.advance(59_999);
    expect(r.attempts).toEqual([]);
    return r;
  }

  it("keeps its objects for the grace, and no longer", async () => {
    const r = await orphaned();
    await r.clock.advance(1);
    expect(r.tried()).toEqual(["delete solo"]);
  });

  it("keeps them after the grace if a live read finds it, though the watch has not", async () => {
    const r = await orphaned();
    await r.put(web(), { unseen: true });
    await r.clock.advance(600_000);
    expect(r.attempts).toEqual([]);
  });

  it("has its whole grace again after a time in which parents could not be seen", async () => {
    const r = await orphaned();
    r.sinkOf("App").failed(new ApiError(403, "no"), 1);
    await r.clock.advance(600_000);
    r.relist("App");
    await r.clock.advance(59_999);
    expect(r.attempts).toEqual([]);
    await r.clock.advance(1);
    expect(r.tried()).toEqual(["delete solo"]);
  });
});

it("prunes at once what lands minutes after its parent was seen to go", async () => {
  const r = await running({}, { orphanGraceMs: 3_600_000 });
  const { promise, resolve } = withResolvers();
  r.beforeWrite = () => promise;
  await r.put(web()).then(drain);
  await r.put(web(), { deleted: true });
  await r.clock.advance(240_000);
  resolve();
  await drain();
  expect(r.tried()).toEqual(["apply solo", "delete solo"]);
});

it("deletes nothing from the moment a watch breaks until its kind is listed again", async () => {
  const signal = manifest("Signal", "n", "s", {}, { labels: { on: "yes" } });
  const r = await rig([signal, web({ signalled: true, solo: "x" })]);
  await drain();
  r.sinkOf("Signal").failed(new ConnectionError("cut"), 1);
  await r.put(signal, { deleted: true });
  await r.clock.advance(10_000);
  expect(r.tried()).toEqual(["apply solo"]);
  r.relist("Signal");
  await drain();
  expect(r.tried()).toEqual(["apply solo", "delete solo"]);
});

describe("the gate", () => {
  it("holds a standby's writes, and lets only the latest through when it opens", async () => {
    const r = await running();
    r.isLeader = false;
    for (const value of "ab") await r.put(web({ solo: value })).then(drain);
    expect([r.attempts, r.engine.view.steps()]).toEqual([[], []]);
    r.isLeader = true;
    r.engine.wake();
    await drain();
    expect([r.tried(), (await r.get(ConfigMap, "solo")).data]).toEqual([["apply solo"], { value: "b" }]);
  });

  it("stops a backlog that has passed it already", async () => {
    const many = () => ({ objects: Array.from({ length: 100 }, (_, i) => solo("x", { adopt: true }, `o${i}`)) });
    const r = await rig([], { controllers: controller(many) });
    const { promise, resolve } = withResolvers();
    r.beforeWrite = () => promise;
    await r.put(web()).then(drain);
    r.isLeader = false;
    resolve();
    await drain();
    expect(r.attempts).toHaveLength(32);
    r.isLeader = true;
    r.engine.wake();
    await drain();
    expect(new Set(r.tried()).size).toBe(100);
  });
});

it("goes on with a backlog through its last free place while 31 writes hang", async () => {
  const many = () => ({ objects: Array.from({ length: 80 }, (_, i) => solo("x", { adopt: true }, `o${i}`)) });
  const r = await rig([], { controllers: controller(many) });
  r.beforeWrite = () => r.attempts.length <= 31 && new Promise(() => {});
  await r.put(web()).then(drain);
  expect(r.attempts).toHaveLength(80);
});

describe("a step's place in the queue", () => {
  const outputs = ({ parent: { metadata, spec } }) => {
    const names = Array.from({ length: Number(spec.solo) }, (_, i) => `${metadata.name}${i}`);
    return { objects: names.map((name) => solo("x", { adopt: true }, name)) };
  };
  const sized = (name: string, size: number) => app("n", name, { solo: `${size}` });

  it("is ahead of a backlog that began in the same turn", async () => {
    const r = await rig([], { controllers: controller(outputs) });
    await drain();
    r.beforeWrite = () => new Promise(() => {});
    await r.put(sized("many", 100));
    await r.put(sized("one", 1));
    await drain();
    expect([r.tried()[0], r.attempts.length]).toEqual(["apply one0", 32]);
  });

  it("is in the backlog for a retry", async () => {
    const r = await rig([sized("one", 1)], { controllers: controller(outputs) });
    r.beforeWrite = (what) => (what === "apply one0" ? Promise.reject(new ApiError(500, "no")) : new Promise(() => {}));
    await drain();
    await r.put(sized("many", 100)).then(drain);
    await r.clock.advance(1000);
    expect(r.tried().filter((what) => what === "apply one0")).toHaveLength(1);
  });

  it("is in the backlog if its change has led to many, though they come one by one", async () => {
    const pairs = () => {
      const firsts = Array.from({ length: 100 }, (_, i) => solo("x", { adopt: true }, `first${i}`));
      const seconds = firsts.map((first, i) => solo("x", { adopt: true, needs: [first] }, `second${i}`));
      return { objects: [...firsts, ...seconds] };
    };
    const r = await rig([], { controllers: controller(pairs) });
    r.beforeWrite = (what) => what !== "apply first0" && new Promise(() => {});
    await r.put(web()).then(drain);
    expect(r.tried().slice(32)).toEqual(["apply first32"]);
  });
});

describe("a turn of many slow derivations", () => {
  const ITEMS = 300;

  /** Each derivation takes 10 ms of virtual time. `between` is called whenever the event loop has its turn. */
  async function slow(between: (r, derived: number) => unknown) {
    let derived = 0;
    const each = () => new Map(Array.from({ length: ITEMS }, (_, i) => [`o${i}`, `o${i}`]));
    const derive = ({ parent, item }) => {
      r.clock.elapsedMs += 10;
      derived++;
      return { objects: [solo(parent.spec.solo, { adopt: true }, item)] };
    };
    const r = await rig([web()], { controllers: controller(derive, { each }) });
    for (let round = 0; round < 5 * ITEMS; round++) await new Promise(setImmediate).then(() => between(r, derived));
    return r;
  }

  it("lets the event loop in every 20 ms, and writes nothing before its end", async () => {
    const seen = [0];
    const r = await slow(({ attempts }, derived) => {
      seen.push(derived);
      if (derived < ITEMS) expect(attempts).toEqual([]);
    });
    expect(Math.max(...seen.map((derived, index) => derived - (seen[index - 1] ?? 0)))).toBe(2);
    expect(r.attempts).toHaveLength(ITEMS);
  });

  it("never writes a wish that went stale in its course", async () => {
    let isChanged = false;
    const r = await slow(
      (r, derived) => derived >= 50 && !isChanged && (isChanged = true) && r.put(web({ solo: "y" })),
    );
    expect([r.attempts.length, (await r.get(ConfigMap, "o0")).data]).toEqual([ITEMS, { value: "y" }]);
  });

  it("ends although its parent changes without pause, since watches wait after a second", async () => {
    let [version, isWaiting] = [0, false];
    const r = await slow((r) => {
      const backlog = r.sinkOf("App").backlog();
      if (backlog) isWaiting ||= !!backlog.then(() => (isWaiting = false));
      return !isWaiting && r.put(web({ solo: `v${++version}` }));
    });
    expect(r.attempts.length).toBeGreaterThan(0);
  });
});

it("builds a slow index in slices too, and gives nobody half of it", async () => {
  const guards = Array.from({ length: 20 }, (_, i) => manifest("Guard", "n", `g${i}`));
  let indexed = 0;
  const entries = () => ((r.clock.elapsedMs += 10), [["all", ++indexed] as const]);
  const index = defineIndex({ name: "slow", over: Guard, entries });
  const derive = ({ parent, read }) => ({
    objects: [solo(`${read.list(Guard).length} ${parent.spec.adopt && read.lookup(index, "all").length}`)],
  });
  const r = await rig([...guards, web()], { controllers: controller(derive, { reads: [Guard] }) });
  await drain();
  await r.put(web({ adopt: true }));
  await new Promise(setImmediate);
  expect(indexed).toBe(2);
  await drain();
  expect([r.attempts.length, (await r.get(ConfigMap, "solo")).data]).toEqual([2, { value: "20 20" }]);
});

it("takes in a long listing in slices too", async () => {
  let reviewed = 0;
  class SlowMap extends Map {
    has = (key) => ((r.clock.elapsedMs += 10), reviewed++, super.has(key));
  }
  const names = Array.from({ length: 20 }, (_, i) => `o${i}`);
  const each = () => new SlowMap(names.map((name) => [name, name]));
  const derive = ({ item }) => ({ objects: [solo("x", {}, item)] });
  const r = await rig([web()], { controllers: controller(derive, { each }) });
  const seen = [0];
  for (let round = 0; round < 200; round++) await new Promise(setImmediate).then(() => seen.push(reviewed));
  expect(Math.max(...seen.slice(1).map((count, index) => count - seen[index]))).toBe(2);
  expect(r.tried().toSorted()).toEqual(names.map((name) => `apply ${name}`).toSorted());
});

it("holds on to its copy of what a list repeats, and goes by content, since a restored etcd reuses versions", async () => {
  const r = await running();
  const sink = r.sinkOf("ConfigMap");
  const [held, stored] = [sink.store.objects.get("n/solo"), await r.get(ConfigMap, "solo")];
  const changes = [];
  sink.store.listeners.add(({ after }) => changes.push(after.data));
  const others = [...sink.store.objects.values()].filter((object) => object !== held);
  const list = (object) => (sink.listing(true), sink.listed([...others, sink.keep(structuredClone(object))], "99"));
  list(stored);
  expect([changes, sink.store.objects.get("n/solo") === held]).toEqual([[], true]);
  list({ ...stored, data: { value: "from another history" } });
  expect(changes).toEqual([{ value: "from another history" }]);
});

it("meets a deadline within a minute of the machine's waking", async () => {
  const clock = new VirtualClock();
  let isDue = false;
  at(clock, clock.now() + 86_400_000, () => (isDue = true));
  await clock.advance(60_000);
  expect(isDue).toBe(false);
  clock.sleptMs = 86_400_000;
  await clock.advance(60_000);
  expect(isDue).toBe(true);
});

it("finds a change that no decision was told of", async () => {
  const r = await running();
  r.engine.view.objects()[0].live.data = { value: "changed behind the cache's back" };
  expect(() => r.engine.turn()).toThrow(/a change to .*solo was missed/);
});
