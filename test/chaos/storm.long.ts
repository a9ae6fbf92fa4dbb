import { expect, it } from "vitest";
import { DEFAULT_BRAKE } from "../../src/runtime/api/holds.js";
import { useCluster } from "../support/cluster.js";
import { chosenControllers } from "../support/manifests.js";
import { eventually } from "../support/operator.js";
import { MISTAKES } from "./mistakes.js";
import { Referee } from "./referee.js";
import { Storm } from "./storm.js";
import { ON_GATEWAY_API, START } from "./world.js";

const cluster = useCluster({ gatewayApi: true });

const BACKENDS = [
  ["Istio's kinds", {}],
  ["Gateway API", ON_GATEWAY_API],
] as const;

it.each(BACKENDS)(
  "converges on what render prints after each kind of fault, starting on %s",
  async (_, dials) => {
    const storm = await new Storm(cluster, 1).begin(dials);
    for (const fault of Object.keys(storm.faults)) {
      await storm.strike(fault);
      await storm.calm();
    }
    expect(storm.referee.snapshots).toBeGreaterThan(10);
  },
  600_000,
);

it.each([2, 3, 4])(
  "converges after faults that pile up, with seed %i",
  async (seed) => {
    const storm = await new Storm(cluster, seed).begin(BACKENDS[seed % 2][1]);
    for (let round = 0; round < 2; round++) {
      for (let fault = 0; fault < 4; fault++) await storm.strike();
      await storm.calm();
    }
    expect(storm.referee.snapshots).toBeGreaterThan(0);
  },
  600_000,
);

it("ends where it began after typos, and after pruning and restoring, amid faults", async () => {
  // The defaults, which the other storms shorten since they would only wait for them.
  const storm = await new Storm(cluster, 5, { orphanGraceMs: 60_000, pingMs: 15_000 }).begin();
  await storm.crowd();
  for (const mistake of Object.keys(MISTAKES)) {
    await storm.blunder(mistake);
    await storm.calm();
  }
}, 600_000);

it.each(["models' selector typo", "tenants' selector typo", "cluster label typo"])(
  "can fail: without the brake, the referee catches the loss after a %s",
  async (mistake) => {
    const storm = await new Storm(cluster, 5, { brake: { ...DEFAULT_BRAKE, holdMs: 0 } }).begin();
    await storm.crowd();
    await storm.blunder(mistake);
    expect(await storm.referee.losses.unasked()).toContainEqual(expect.stringContaining("nobody asked for"));
  },
);

it.each(BACKENDS)(
  "can fail: the referee catches routes that do not wait for their policies, on %s",
  async (_, dials) => {
    const careless = chosenControllers({}).map((controller) => ({
      ...controller,
      derive(input) {
        const result = controller.derive(input);
        return { ...result, objects: result.objects?.map((output) => ({ ...output, needs: [] })) };
      },
    }));
    const [referee, proxy] = [new Referee(cluster), await cluster.proxy()];
    proxy.onWrite = referee.judge;
    proxy.inject(({ isWrite, path }) => isWrite && path.includes("/authorizationpolicies"), { answer: 500 });
    await referee.set({ ...START, ...dials });
    await cluster.operator({ proxy, controllers: careless });
    await eventually(() => expect(referee.violations.join()).toContain("a route lacks its policy"));
    await expect(referee.expectRendered()).rejects.toThrow();
  },
);
