import { expect, vi } from "vitest";
import type { Client } from "../../src/kube/client.js";
import { hasCode } from "../../src/kube/errors.js";
import type { Connection } from "../../src/kube/kubeconfig.js";
import { Feed } from "../../src/runtime/cache/feed.js";
import type { NamedFeed } from "../../src/runtime/cache/named-feed.js";
import { nameKey } from "../../src/runtime/index.js";
import { createLogger } from "../../src/runtime/serve/logging.js";
import { Operator, type OperatorOptions } from "../../src/runtime/serve/operator.js";
import type { FaultProxy } from "./fault-proxy.js";
import { chosenControllers, type Choice } from "./manifests.js";

/** Retries until the assertions in `check` hold. */
export const eventually = <T>(check: () => T | Promise<T>, timeout = Number(process.env.TEST_PATIENCE_MS ?? 90_000)) =>
  vi.waitFor(check, { timeout, interval: 40 });

export type OperatorChoice = Choice & Partial<Omit<OperatorOptions, "controllers" | "identity">> & { name?: string };

/** The operator in this process, behind a fault proxy. */
export class TestOperator {
  readonly logs: Record<string, unknown>[] = [];
  /** Derivations run so far, in all. Set it to 0 to count afresh. */
  derivations = 0;
  readonly operator: Operator;
  private stopping?: Promise<void>;

  constructor(
    readonly proxy: FaultProxy,
    connection: Connection,
    private readonly admin: Client,
    private readonly choice: OperatorChoice,
  ) {
    this.operator = new Operator({
      connection,
      namespace: "default",
      leaderElect: false,
      orphanGraceMs: 0,
      metricsAddress: "0",
      probeAddress: "0",
      log: createLogger("debug", { write: (line) => this.logs.push(JSON.parse(line)) }),
      observer: { derived: () => this.derivations++ },
      ...choice,
      identity: { operator: choice.name ?? "meshwright", instance: choice.instance ?? "default" },
      controllers: chosenControllers(choice),
    });
  }

  /**
   * Waits until the operator has seen everything that is in its own cluster now, and has nothing left to do but to
   * retry. After this, "nothing happened" is a fact and not a matter of timing.
   */
  async settled() {
    await eventually(async () => {
      expect(this.operator.idle, "the operator is idle").toBe(true);
      const requests = this.proxy.writes.length;
      await Promise.all(this.operator.engine.world.cache.followers().map((follower) => this.expectCaughtUp(follower)));
      expect(this.operator.idle && this.proxy.writes.length === requests, "the operator is still idle").toBe(true);
    });
  }

  stop() {
    return (this.stopping ??= this.operator.stop());
  }

  private async expectCaughtUp(follower: Feed | NamedFeed) {
    const { kind } = follower;
    const isHome = kind.cluster === "" || (kind.cluster.startsWith("@") && !this.choice.clusters?.[kind.cluster]);
    if (!isHome || (follower.unknown?.problem && !follower.absent)) return;
    expect(this.operator.engine.world.cache.lagging.has(follower), `the watch on ${kind.plural} lags`).toBe(false);
    const versionOf = (object) => object?.metadata.resourceVersion;
    if (!(follower instanceof Feed)) {
      for (const { name, object, unknown } of follower["entries"].values()) {
        if (!unknown?.problem) expect(versionOf(object)).toBe(versionOf(await this.admin.get(kind, name)));
      }
      return;
    }
    const listed = await this.admin.list(kind, { ...follower["scope"], metadataOnly: true }).catch((error) => {
      if (!hasCode(error, 404)) throw error;
    });
    expect(follower.absent, `${kind.plural} are absent`).toBe(!listed);
    const versions = (objects) =>
      Object.fromEntries([...objects].map((object) => [nameKey(object.metadata), versionOf(object)]));
    if (listed) expect(versions(follower.store.objects.values())).toEqual(versions(listed.items));
  }
}

/** `Promise.withResolvers`, which Node 20 lacks. */
export function withResolvers() {
  let resolve!: () => void;
  return { promise: new Promise<void>((done) => (resolve = done)), resolve };
}
