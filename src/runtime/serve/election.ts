import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { pathOf, type Client } from "../../kube/client.js";
import { hasCode } from "../../kube/errors.js";
import type { Metadata, ObjectName } from "../../kube/objects.js";
import type { Clock } from "../../kube/time.js";
import { ACCOUNT, leaseName, LEASES, SETTINGS, type Account, type Lease, type LeaseSpec } from "../api/lease.js";
import { MANAGED_BY, type Identity } from "../api/mark.js";

/** client-go's timings. */
const DURATION_SECONDS = 15;
const RENEW_DEADLINE_MS = 10_000;
const RETRY_MS = 2000;

/** The server insists on six fractional digits. */
const microTime = (clock: Clock): string => new Date(clock.now()).toISOString().replace("Z", "000Z");

export interface LeaderEvents {
  changed(isLeader: boolean): void;
  failed(error: unknown): void;
}

/** Competes for a Lease for ever. A leader that loses it becomes a standby again, with its caches still warm. */
export class LeaderElector {
  /** Why the last attempt to read or write the Lease failed. */
  error?: unknown;
  /** Goes on the Lease once it is known. */
  account?: Account;
  private readonly holder = `${hostname()}_${randomUUID()}`;
  private readonly name: ObjectName;
  private renewedAt?: { wall: number; steady: number };
  /** As our last write left it. */
  private held?: Lease;
  private observed?: { version?: string; at: number };

  constructor(
    private readonly client: Pick<Client, "get" | "create" | "call">,
    private readonly clock: Clock,
    private readonly identity: Identity,
    namespace: string,
    private readonly settings: Readonly<Record<string, string>>,
    private readonly events: LeaderEvents,
  ) {
    this.name = { namespace, name: leaseName(identity) };
  }

  /** Asked before every write. It reads two clocks, since each misses a different kind of pause. */
  get isLeader(): boolean {
    if (!this.renewedAt) return false;
    return (
      Math.max(this.clock.now() - this.renewedAt.wall, this.clock.steady() - this.renewedAt.steady) < RENEW_DEADLINE_MS
    );
  }

  async run(signal: AbortSignal): Promise<void> {
    let announced = false;
    while (!signal.aborted) {
      const ledBefore = this.isLeader;
      const began = this.clock.steady();
      try {
        await this.acquireOrRenew(signal);
        this.error = undefined;
      } catch (error) {
        if (signal.aborted) return;
        if (!hasCode(error, 409)) {
          if (!this.error) this.events.failed(error);
          this.error = error;
        }
      }
      // Leadership may lapse and return between two rounds, and paused work must then be woken.
      if (this.isLeader !== announced || (this.isLeader && !ledBefore))
        this.events.changed((announced = this.isLeader));
      await this.clock.sleep(Math.max(0, began + RETRY_MS * (0.75 + Math.random() / 4) - this.clock.steady()), signal);
    }
  }

  /** Call after the last write has returned. */
  async release(): Promise<void> {
    if (!this.renewedAt) return;
    this.renewedAt = undefined;
    const signal = AbortSignal.timeout(RETRY_MS);
    const lease: Lease | undefined = await this.client.get(LEASES, this.name, { signal });
    if (lease?.spec?.holderIdentity !== this.holder) return;
    await this.put(lease, { holderIdentity: "", leaseDurationSeconds: 1, renewTime: microTime(this.clock) }, signal);
  }

  private async acquireOrRenew(signal: AbortSignal): Promise<void> {
    const startedAt = { wall: this.clock.now(), steady: this.clock.steady() };
    const options = { signal, timeoutMs: RENEW_DEADLINE_MS / 2 };
    // A leader renews with one request, which fails if anyone else has written meanwhile.
    const { held } = this;
    this.held = undefined;
    const lease: Lease | undefined = held ?? (await this.client.get(LEASES, this.name, options));
    const { holderIdentity, leaseDurationSeconds = DURATION_SECONDS, leaseTransitions = 0 } = lease?.spec ?? {};
    const renewal = {
      holderIdentity: this.holder,
      leaseDurationSeconds: DURATION_SECONDS,
      renewTime: microTime(this.clock),
    };
    const version = lease?.metadata.resourceVersion;
    // Expiry is measured on our own clock, from when the record last changed.
    if (lease && this.observed?.version !== version) this.observed = { version, at: this.clock.steady() };
    const expired = this.clock.steady() - (this.observed?.at ?? -Infinity) >= leaseDurationSeconds * 1000;

    if (!lease) {
      // A deleted Lease may still have a holder who thinks that it leads.
      if (!this.renewedAt && !expired) return;
      const metadata = this.described(this.name);
      const spec = { ...renewal, acquireTime: renewal.renewTime, leaseTransitions: 0 };
      await this.client.create(
        LEASES,
        { apiVersion: "coordination.k8s.io/v1", kind: "Lease", metadata, spec },
        options,
      );
    } else if (holderIdentity === this.holder) {
      try {
        await this.put(lease, renewal, signal);
      } catch (error) {
        if (!held || !hasCode(error, 404, 409)) throw error;
        return this.acquireOrRenew(signal);
      }
    } else {
      this.renewedAt = undefined;
      if (holderIdentity && !expired) return;
      await this.put(
        lease,
        { ...renewal, acquireTime: renewal.renewTime, leaseTransitions: leaseTransitions + 1 },
        signal,
      );
    }
    this.renewedAt = startedAt;
  }

  private described(metadata: Metadata): Metadata {
    const labels = { ...metadata.labels, [MANAGED_BY]: this.identity.operator };
    const ours = { [SETTINGS]: JSON.stringify(this.settings), [ACCOUNT]: JSON.stringify(this.account) };
    return { ...metadata, labels, annotations: { ...metadata.annotations, ...ours } };
  }

  private async put(lease: Lease, change: LeaseSpec, signal: AbortSignal): Promise<void> {
    const body = { ...lease, metadata: this.described(lease.metadata), spec: { ...lease.spec, ...change } };
    this.held = await this.client.call<Lease>("PUT", pathOf(LEASES, this.name), {
      body,
      signal,
      timeoutMs: RENEW_DEADLINE_MS / 2,
    });
  }
}
