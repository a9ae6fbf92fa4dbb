import { expect, it } from "vitest";
import { useCluster } from "../support/cluster.js";
import { startCli } from "../support/command.js";
import { chosenControllers } from "../support/manifests.js";
import { eventually } from "../support/operator.js";
import { Referee } from "./referee.js";
import { START, type Dials } from "./world.js";

const cluster = useCluster();
const RUN = [
  "run",
  "--controllers=trust,mtls,exposure,webhooks,placement",
  "--orphan-grace=0",
  "--gateway-drain=0s",
  "--metrics-bind-address=0",
  "--health-probe-bind-address=0",
];
const MOVED: Dials = {
  ...START,
  root: 1,
  webhookHost: "hooks.example.org",
  webhookPods: "dmz-gateway",
  exposureMode: "Passthrough",
  greeting: "hi",
};
const WITHDRAWN: Dials = {
  ...MOVED,
  flexSelected: false,
  modelMode: "absent",
  blueAllowed: false,
  ingress: false,
  bindingPolicy: false,
};

// Each process gets one write through, and is killed before it hears the answer. So there is a crash after every write.
it("is safe after a SIGKILL at every write of setting up, moving and tearing down", async () => {
  const referee = new Referee(cluster);
  const token = await cluster.tokenFor(chosenControllers({}));

  /** Returns whether it wrote. */
  async function oneLife() {
    const proxy = await cluster.proxy();
    const life = startCli(RUN, { env: { KUBECONFIG: cluster.kubeconfigFor(proxy.connection({ token })) } });
    const isObjectWrite = ({ isWrite, path }) => isWrite && !path.includes("/status");
    let [attempts, wrote] = [0, false];
    proxy.inject((exchange) => isObjectWrite(exchange) && attempts++ > 0, { holdUntil: new Promise(() => {}) });
    proxy.onWrite = async (exchange) => {
      if (!isObjectWrite(exchange)) return;
      life.child.kill("SIGKILL");
      await referee.judge(exchange);
      wrote = true;
    };
    await eventually(() => expect(proxy.openWatches.length + attempts, life.output.stderr).toBeGreaterThan(0));
    await eventually(() => (attempts > 0 ? expect(wrote).toBe(true) : referee.expectRendered()));
    life.child.kill("SIGKILL");
    await life.ended;
    proxy.close();
    return attempts > 0;
  }

  for (const dials of [START, MOVED, WITHDRAWN]) {
    await referee.set(dials);
    let crashes = 0;
    while (await oneLife()) expect(++crashes).toBeLessThan(80);
    expect([crashes > 8, referee.violations]).toEqual([true, []]);
  }
  const operator = await cluster.operator();
  await operator.settled();
  expect(operator.proxy.objectWrites).toEqual([]);
}, 1_200_000);
