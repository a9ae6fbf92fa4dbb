// The engine on a virtual clock, over the previews' cluster in memory, whose watches the test feeds by hand.
import { onTestFinished } from "vitest";
import { Engine } from "../../src/runtime/engine.js";
import { defineKind, matchesSelector, type Controller } from "../../src/runtime/index.js";
import { DEFAULT_BRAKE } from "../../src/runtime/api/holds.js";
import { problemsOf } from "../../src/runtime/problems.js";
import { MemoryCluster } from "../../src/runtime/simulate/memory-cluster.js";
import { BOOKKEEPING } from "../support/fault-proxy.js";
import { VirtualClock } from "../support/virtual-clock.js";
import { apps } from "./fixture.js";

const typeOf = ({ apiVersion, kind }) =>
  defineKind({ group: apiVersion.includes("/") ? apiVersion.split("/")[0] : "", kind } as never);

export async function rig(objects: object[], options: { controllers?: Controller[]; [option: string]: unknown } = {}) {
  const clock = new VirtualClock();
  const memory = new MemoryCluster({ objects: [], fieldManager: "meshwright", track: (work) => work });
  const watches = [];
  const rigged = {
    clock,
    isLeader: true,
    /** Every write that was tried, as in `apply solo`, and when. */
    attempts: [] as { what: string; at: number }[],
    /** Runs before each write, and may throw or wait. */
    beforeWrite: (_what: string, _write): unknown => undefined,
    afterWrite: (): unknown => undefined,
    beforeRead: (): unknown => undefined,
    tried: () => rigged.attempts.map(({ what }) => what),
    sinkOf: (kind: string) => watches.find(({ resource }) => resource.kind === kind).sink,
    get: (kind, name: string) => memory.get(kind, { namespace: "n", name }),
    reasons: (name = "web") =>
      problemsOf(engine.view.parent({ controller: controllers[0].name, parent: `n/${name}` })!).map(
        ({ reason }) => reason,
      ),

    /** Changes the cluster. The watches say so unless it is `unseen`. */
    async put(object, { deleted = false, unseen = false } = {}) {
      const live = await memory.get(typeOf(object), object.metadata);
      const stamped = { ...object, metadata: { uid: live?.metadata.uid ?? object.metadata.name, ...object.metadata } };
      const stored = await memory.write(
        typeOf(object),
        deleted ? { verb: "delete", live } : ({ verb: "replace", live, object: stamped } as never),
      );
      for (const { resource, subscription, sink } of unseen ? [] : watches) {
        if (
          resource.kind !== object.kind ||
          !matchesSelector(subscription.selector ?? {}, (stored ?? live).metadata.labels)
        )
          continue;
        sink.changed(sink.keep(stored ?? live), deleted);
      }
    },
    /** As after a break: what is gone was not seen to go. */
    relist(kind: string) {
      for (const { resource, subscription, sink } of watches.filter(({ resource }) => resource.kind === kind)) {
        memory.follow(resource, subscription, sink, new AbortController().signal);
      }
    },
  };
  for (const object of objects) await rigged.put(object);

  const api = Object.assign(Object.create(memory), {
    follow(resource, subscription, sink, signal) {
      watches.push({ resource, subscription, sink });
      memory.follow(resource, subscription, sink, signal);
    },
    async write(resource, write) {
      const what = `${write.verb} ${(write.object ?? write.live).metadata.name}`;
      if (BOOKKEEPING.test(what)) return memory.write(resource, write);
      rigged.attempts.push({ what, at: clock.elapsedMs });
      const sent = { ...write };
      await rigged.beforeWrite(what, sent);
      return memory.write(resource, sent).finally(rigged.afterWrite);
    },
    async get(resource, name) {
      await rigged.beforeRead();
      return memory.get(resource, name);
    },
  });
  const { controllers = [apps] } = options;
  const engine = new Engine({
    ...{ identity: { operator: "meshwright", instance: "default" }, stateNamespace: "n", orphanGraceMs: 60_000 },
    ...{ clock, urls: "never", observer: {}, cluster: () => api, connect: () => api },
    brake: DEFAULT_BRAKE,
    mayWrite: () => rigged.isLeader,
    ...options,
    controllers,
  });
  onTestFinished(() => engine.stop());
  return Object.assign(rigged, { engine });
}
