import { writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect } from "vitest";
import { hasCode } from "../../src/kube/errors.js";
import { nameKey } from "../../src/runtime/index.js";
import type { TestCluster } from "../support/cluster.js";
import { takeSnapshot } from "../support/etcd.js";
import { keyOf, outputsIn } from "../support/examples.js";
import type { Fault, FaultProxy } from "../support/fault-proxy.js";
import { acceptAll } from "../support/gateway-controller.js";
import { argoService, eventSource, exposure, gatewayPod, service } from "../support/gateways.js";
import { chosenControllers, namespace, secret } from "../support/manifests.js";
import { eventually, type OperatorChoice, type TestOperator } from "../support/operator.js";
import { MISTAKES } from "./mistakes.js";
import { Referee } from "./referee.js";
import { DIALS, START, worldOf, type Dials } from "./world.js";

const REMOVABLE_CRDS = [
  "trustbundles.meshwright.dev",
  "exposures.meshwright.dev",
  "gatewayprofiles.meshwright.dev",
  "inferenceservices.serving.kserve.io",
  "eventsources.argoproj.io",
  "virtualservices.networking.istio.io",
  "httproutes.gateway.networking.k8s.io",
];
const WATCHED = [
  "/namespaces?",
  "/secrets?",
  "/configmaps?",
  "/gateways?",
  "/virtualservices?",
  "/authorizationpolicies?",
  "/httproutes?",
  "/listenersets?",
  "meshwright.dev",
  "/",
];

export const SLOW_FAULTS = ["API server restart", "etcd restored"];

/** The faults that do not delete parents themselves. */
const TRANSPORT_FAULTS = ["reset", "GOAWAY", "410", "429", "5xx", "lost reply", "delayed watch", "expired token"];

/** All five controllers behind the fault proxy, under seeded edits, deletions and faults. */
export class Storm {
  readonly referee: Referee;
  /** What was done, for the message of a failure. */
  readonly diary: string[] = [];
  operator!: TestOperator;
  private proxy!: FaultProxy;
  private token = "";
  private readonly dials = { ...START };
  private readonly numbers: number[];
  private readonly tokenFile: string;

  /** Each is given a random number. */
  readonly faults: Record<string, (random: number) => unknown> = {
    reset: () => this.proxy.resetConnections(),
    "dead connection": () => this.proxy.silenceConnections(),
    GOAWAY: () => this.proxy.goAway(),
    410: () => this.proxy.expireWatches(),
    429: (random) => this.afflict({ answer: 429, retryAfter: 1 }, random),
    "5xx": (random) => this.afflict({ answer: [500, 502, 503, 504][random % 4] }, random),
    "reads keep failing": (random) => this.failReads(WATCHED[random % WATCHED.length].replace("?", ""), random),
    "lost reply": (random) => this.proxy.inject(({ isWrite }) => isWrite, { lose: "reply" }, 1 + (random % 4)),
    "delayed watch": (random) => this.proxy.delayWatches(({ path }) => path.includes(WATCHED[random % WATCHED.length])),
    "expired token": () => this.rotateToken(),
    "CRD reinstalled": (random) => this.reinstall(REMOVABLE_CRDS[random % REMOVABLE_CRDS.length]),
    "API server restart": () => this.cluster.plane.stopApiServer().then(() => this.cluster.plane.startApiServer()),
    "etcd restored": () => this.restore(),
  };

  constructor(
    private readonly cluster: TestCluster,
    seed: number,
    private readonly options: OperatorChoice = {},
  ) {
    this.referee = new Referee(cluster);
    this.numbers = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 50_000 });
    this.tokenFile = cluster.plane.workspace.file("storm-token");
  }

  async begin(dials: Partial<Dials> = {}) {
    Object.assign(this.dials, dials);
    this.proxy = await this.cluster.proxy();
    this.proxy.onWrite = this.referee.judge;
    await this.rotateToken();
    await this.referee.set(this.dials);
    const connection = this.proxy.connection({ tokenFile: this.tokenFile });
    this.operator = await this.cluster.operator({ proxy: this.proxy, connection, pingMs: 1500, ...this.options });
    await this.calm();
    return this;
  }

  /** One fault, with edits before and after it, so that it meets work in progress. */
  async strike(fault = this.pick(Object.keys(this.faults).filter((name) => !SLOW_FAULTS.includes(name)))) {
    await this.edit();
    this.diary.push(fault);
    await this.faults[fault](this.random());
    await this.edit();
    await this.vandalise();
  }

  /** Adds enough namespaces for their copies to be a mass, the gateway pods that a profile could lose, and a second tenant for each profile. */
  async crowd() {
    await this.cluster.apply(Array.from({ length: 12 }, (_, index) => namespace(`crowd-${index}`)));
    for (const istio of ["ingressgateway", "webhook-gateway"])
      await this.cluster.apply(gatewayPod({ istio }, istio, "istio-ingress"));
    const hook = eventSource("crowd-0", "news", undefined, "github");
    await this.cluster.apply(
      [namespace("green", { "example.org/control-plane": "true" }), service("green", "api")],
      exposure("green", "api", { hosts: ["api.green.example.org"] }),
      [hook, argoService(hook), secret("crowd-0", "s", { k: "a-long-enough-token" })],
    );
    await this.calm();
  }

  /** One mistake amid faults. The operator has every chance to act on it before it is undone. */
  async blunder(mistake: string) {
    const settle = () => (this.proxy.heal(), this.operator.settled());
    const fault = () => {
      const name = this.pick(TRANSPORT_FAULTS);
      this.diary.push(name);
      return this.faults[name](this.random());
    };
    await fault();
    this.diary.push(mistake);
    const { make, asksFor } = MISTAKES[mistake];
    this.referee.losses.mistaken(asksFor);
    const undo = await make(this.cluster, settle);
    await fault();
    await settle();
    await fault();
    await undo();
  }

  /** Lifts the faults, and then holds the operator to account. */
  async calm() {
    this.proxy.heal();
    const story = `after: ${this.diary.slice(-40).join("; ")}`;
    await eventually(async () => {
      await acceptAll(this.cluster);
      await this.operator.settled();
      await this.approveDeleted();
      await this.referee
        .expectRendered(this.options.brake)
        .catch((error) => Promise.reject(Object.assign(error, { message: `${error.message}, ${story}` })));
      // Writes have stopped: none is under way, and none waits for a retry.
      expect(
        this.operator.view.objects().flatMap(({ ref, isUnfinished }) => (isUnfinished ? ref : [])),
        story,
      ).toEqual([]);
      expect(this.operator.operator.idle, story).toBe(true);
    });
    this.referee.violations.push(...(await this.referee.losses.unasked()));
    expect(this.referee.violations, story).toEqual([]);
    this.proxy.exchanges = [];
    this.operator.logs.length = 0;
  }

  /** A parent that an edit deleted just before its CRD went, or etcd was restored, leaves no evidence of that. */
  private async approveDeleted() {
    const wanted = worldOf(this.dials).map(keyOf);
    for (const hold of this.operator.view.holds()) {
      if (!hold.isUnexplained || wanted.includes(keyOf({ kind: hold.ref.kind, metadata: hold.ref }))) continue;
      const [{ kind, name }] = hold.objects();
      this.diary.push(`approve ${hold.id.parent}`);
      await this.cluster.client.patch(kind, name, {
        metadata: { annotations: { "meshwright.dev/approve": hold.token } },
      });
    }
  }

  private random() {
    return this.numbers.pop()!;
  }

  private pick<T>(choices: readonly T[]) {
    return choices[this.random() % choices.length];
  }

  private async edit() {
    const name = this.pick(Object.keys(DIALS));
    this.dials[name] = this.pick(DIALS[name].filter((value) => value !== this.dials[name]));
    this.diary.push(`${name}=${JSON.stringify(this.dials[name])}`);
    await this.referee.set(this.dials);
  }

  /** Deletes or edits an output. Policies are spared, or an open route would be the test's own doing. */
  private async vandalise() {
    const outputs = Object.values(await outputsIn(this.cluster)).filter(({ kind }) => kind !== "AuthorizationPolicy");
    const { kind, metadata } = this.pick(outputs);
    const [key, isDeletion] = [nameKey(metadata), this.random() % 2 === 0];
    this.diary.push(`${isDeletion ? "delete" : "unlabel"} ${kind} ${key}`);
    const damage = isDeletion
      ? this.cluster.delete(kind, key)
      : this.cluster.patch(kind, key, { metadata: { labels: null } });
    await damage.catch((error) => expect(hasCode(error, 404), String(error)).toBe(true));
  }

  private afflict(fault: Fault, random: number) {
    this.proxy.inject(({ isWrite }) => isWrite || random % 3 === 0, fault, 1 + (random % 5));
  }

  /** Until the next calm. Open watches are ended, so that they meet it too. */
  private failReads(part: string, random: number) {
    const isAfflicted = ({ method, path }) => method === "GET" && path.includes(part);
    this.proxy.inject(isAfflicted, { answer: [500, 503][random % 2] });
    this.proxy.expireWatches(isAfflicted);
  }

  private async restore() {
    const restore = await takeSnapshot(this.cluster);
    await this.edit();
    await this.calm();
    await restore();
    await this.referee.rewound(this.dials);
  }

  private async rotateToken() {
    const expired = this.token;
    this.token = await this.cluster.tokenFor(chosenControllers({}));
    writeFileSync(this.tokenFile, this.token);
    this.proxy.inject(({ authorization }) => authorization === `Bearer ${expired}`, { answer: 401 });
  }

  private async reinstall(name: string) {
    await this.cluster.delete("CustomResourceDefinition", name);
    await this.cluster.untilGone("CustomResourceDefinition", name);
    await this.cluster.apply(this.cluster.crds.filter(({ metadata }) => metadata.name === name));
    await eventually(() => this.referee.set(this.dials, true));
  }
}
