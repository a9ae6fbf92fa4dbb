// Which of `plaintextPorts` a policy leaves open. A port's own mode outranks a STRICT that is set anywhere else, so to
// list one on which a model serves would open a model that was closed.
import { equal, matchesSelector, Namespace, refTo, type Problem, type Reader } from "../../runtime/index.js";
import { PeerAuthentication } from "../istio/peers.js";
import { METRICS_PORTS, type Component, type InferenceMTLS } from "./api.js";
import type { Inventory } from "./models.js";
import { describeTarget, selectorOf, targetOf, type Target } from "./targets.js";
import { servingPorts, type Template } from "./template.js";
import { warning } from "./warnings.js";

const KSERVE_PORT = 8080;
const VLLM_PORT = 8000;

export const portsOf = (pod: Template, component: Component): number[] =>
  servingPorts(pod, component === "llm" ? VLLM_PORT : KSERVE_PORT);

/** Of all that the selector matches, which includes services of other modes and pods that are not KServe's. */
function portsServedBy(target: Target, { services, graphs, llms, pods }: Inventory): Set<number> {
  const workloads = [...services, ...graphs, ...llms].flatMap((model) => model.workloads);
  const all = [...pods, ...workloads.flatMap(({ expected }) => expected)];
  const selector = { matchLabels: selectorOf(target) };
  const selected = all.filter(({ labels }) => matchesSelector(selector, labels));
  return new Set(selected.flatMap((pod) => portsOf(pod, target.component)));
}

function isOpenNow(port: number, target: Target, read: Reader): boolean {
  const policies = read.outputs(PeerAuthentication).filter((policy) => equal(targetOf(policy), target));
  return policies.some(({ spec }) => spec?.portLevelMtls?.[port]?.mode === "PERMISSIVE");
}

export interface Ports {
  open: number[];
  notes: string[];
  problems: Problem[];
}

export function plaintextPortsOf({ spec }: InferenceMTLS, target: Target, inventory: Inventory, read: Reader): Ports {
  const { namespace, unknown } = inventory;
  const served = portsServedBy(target, inventory);
  const ports: Ports = { open: [], notes: [], problems: [] };
  for (const port of spec.plaintextPorts) {
    if (served.has(port)) {
      const message = `Port ${port} is not opened on the ${describeTarget(target)} pods of Namespace ${namespace}, since a model serves on it`;
      const remedy = "List only metrics ports in spec.plaintextPorts.";
      // Nobody need have asked for a default port, so there is nothing to correct.
      if (METRICS_PORTS.includes(port)) ports.notes.push(message);
      else ports.problems.push(warning("ServingPortPlaintext", message, remedy, refTo(Namespace, { name: namespace })));
    } else if (!unknown.includes(target.component) || isOpenNow(port, target, read)) {
      // What cannot be read may serve on any port, so meanwhile no further one is opened.
      ports.open.push(port);
    }
  }
  return ports;
}
