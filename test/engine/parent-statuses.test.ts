// The order of a parent's status writes, on virtual time.
import { expect, it } from "vitest";
import { ApiError } from "../../src/kube/errors.js";
import { defineController } from "../../src/runtime/index.js";
import { ParentStatuses } from "../../src/runtime/write/index.js";
import { withResolvers } from "../support/operator.js";
import { App, app } from "./fixture.js";
import { rig } from "./rig.js";

const controllers = [
  defineController({ name: "apps", for: App, derive: ({ parent }) => ({ pending: parent.spec.solo }) }),
];

async function running() {
  const r = await rig([app("n", "web", {})], {
    controllers,
    parentChanged: (id) => statuses.schedule(id),
    turnEnded: () => statuses.review(),
  });
  const { engine, clock } = r;
  const statuses = new ParentStatuses({
    ...{ fieldManager: "meshwright", clock, observer: {}, gate: engine.gate, view: engine.view },
    events: { announce: () => new Set() } as never,
    wake: () => engine.wake(),
    learn: (kind, object) => engine.learn(kind, object),
  });
  const run = {
    clock,
    /** What Ready says in each write that was tried. */
    sent: [] as string[],
    beforeWrite: (): unknown => undefined,
    async waitFor(solo: string | undefined) {
      await r.put({ ...(await r.get(App, "web")), spec: { solo } });
      await clock.advance(100);
    },
  };
  r.beforeWrite = async (_, write) => {
    const status = write.statusFor(write.live);
    run.sent.push(status.conditions[0].message);
    await run.beforeWrite();
    Object.assign(write, { verb: "replace", object: { ...(await r.get(App, "web")), status } });
  };
  await clock.advance(100);
  expect(run.sent.splice(0)).toHaveLength(1);
  return run;
}

it("does not try a status again once the stored one is right", async () => {
  const run = await running();
  run.beforeWrite = () => Promise.reject(new ApiError(429, "later", [], 10_000));
  await run.waitFor("first");
  run.beforeWrite = () => undefined;
  await run.waitFor(undefined);
  await run.clock.advance(60_000);
  expect(run.sent).toEqual(["first"]);
});

it("sends no status while another is under way, and then the latest", async () => {
  const run = await running();
  const { promise, resolve } = withResolvers();
  run.beforeWrite = () => promise;
  for (const wait of ["first", "second", "third"]) await run.waitFor(wait);
  expect(run.sent).toEqual(["first"]);
  resolve();
  await run.clock.advance(1000);
  expect(run.sent).toEqual(["first", "third"]);
});
