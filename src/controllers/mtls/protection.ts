// Whether a model refuses plain text on every way in. It is judged by the policies that exist, and by its real pods
// where it has any, so that what we merely asked for never counts.
import { describeRef, ensure, failing, Namespace, refTo, someOf, WORKING } from "../../runtime/index.js";
import type { Evidence, Labels, Problem, Reader, Ref } from "../../runtime/index.js";
import { isMeshed, PeerAuthentication } from "../istio/peers.js";
import type { InferenceMTLS } from "./api.js";
import { bypassOf, optOutOf, policiesIn, proxyFor, rulingOn } from "./enforcement.js";
import { entitlementTo, type Entitlement } from "./entitlement.js";
import type { Inventory, Model, Workload } from "./models.js";
import type { Census } from "./modes.js";
import type { PodShape } from "./pods.js";
import { portsOf } from "./ports.js";
import { describeTarget, policyName, targetIn } from "./targets.js";
import { SHADOWED_REMEDY } from "./warnings.js";

/** Why a model does not count as protected. */
interface Gap {
  /** Absent where nobody has anything to correct, so that a note will do. */
  problem?: Pick<Problem, "severity" | "reason" | "remedy">;
  fault: string;
  /** What is at fault, if not the model. The models that it leaves open are then named together. */
  cause?: Ref;
  /** It may be protected all the same. */
  isUnknown?: boolean;
}

interface Inputs {
  parent: InferenceMTLS;
  inventory: Inventory;
  namespaceLabels: Labels;
  policies: PeerAuthentication[];
  /** Those worked out so far, since each takes a look at every model. */
  entitlements: Map<string, Entitlement>;
  rootNamespace: string;
  read: Reader;
}

/** With these our policy cannot take effect, whatever the pods are like. */
const UNFIT = ["Shadowed", "ModelMeshNotProtected"];

const gap = (reason: string, fault: string, remedy: string, cause?: Ref): Gap => ({
  problem: { severity: UNFIT.includes(reason) ? "Error" : "Warning", reason, remedy },
  fault,
  cause,
});

const MODEL_MESH = gap(
  "ModelMeshNotProtected",
  "ModelMesh serves it from pods that many models share, and the policy does not select those",
  "Write a PeerAuthentication for the label modelmesh-service, and take ModelMesh out of spec.deploymentModes.",
);

function proxyGap(pod: PodShape, { component }: Workload, { namespaceLabels, inventory }: Inputs): Gap | undefined {
  const proxy = proxyFor(pod, namespaceLabels);
  if (proxy !== "none") {
    for (const port of portsOf(pod, component)) {
      const annotation = bypassOf(pod, proxy, port);
      const fault = `with ${annotation}, port ${port} of its ${component} pods bypasses the proxy`;
      if (annotation) return gap("NotInMesh", fault, "Correct that annotation.");
    }
    return undefined;
  }
  const optOut = optOutOf(pod, namespaceLabels);
  if (optOut) {
    const fault = `with ${optOut}, its ${component} pods have no proxy to enforce the policy`;
    return gap("NotInMesh", fault, "Remove that from the model, or from its ServingRuntime.");
  }
  if (isMeshed(namespaceLabels)) {
    const fault = `some of its ${component} pods run without a proxy to enforce the policy`;
    return gap("NotInMesh", fault, "Restart them. If they still get none, check Istio's injector or CNI plugin.");
  }
  const { namespace: name } = inventory;
  const fault = `Namespace ${name} is in neither the sidecar nor the ambient mesh, so its policy binds only pods that opt in`;
  const remedy = "Label it istio-injection=enabled or istio.io/dataplane-mode=ambient.";
  return gap("NotInMesh", fault, remedy, refTo(Namespace, { name }));
}

function policyGap(pod: PodShape, model: Model, { component }: Workload, inputs: Inputs): Gap | undefined {
  const { parent, inventory, policies, rootNamespace, read } = inputs;
  const meshWide = (): PeerAuthentication[] => policiesIn(rootNamespace, read);
  const rulings = portsOf(pod, component).map((port) => rulingOn(pod.labels, port, policies, meshWide));
  const lax = rulings.find(({ isStrict }) => !isStrict);
  if (!lax) return undefined;

  const target = targetIn(model, component);
  const { winner } = ensure(inputs.entitlements, describeTarget(target), () => entitlementTo(target, inventory, read));
  if (!winner) {
    const remedy = parent.spec.policyName
      ? `Add an InferenceMTLS with components: [${component}].`
      : `Add ${component} to spec.components, or remove that field to cover all.`;
    return gap("ComponentNotCovered", `no InferenceMTLS covers its ${component} pods, which take plain text`, remedy);
  }
  const name = policyName(winner, target);
  const { policy } = lax;
  if (policy && policy.metadata.name !== name && !read.ownerOf(PeerAuthentication, policy)) {
    const cause = refTo(PeerAuthentication, policy.metadata);
    const fault = `${describeRef(cause)} wins over ${name} on ${component} pods, and lets plain text in`;
    return gap("Shadowed", fault, SHADOWED_REMEDY, cause);
  }
  const { mode } = winner.spec;
  const cause = refTo(winner);
  if (mode !== "STRICT")
    return gap(
      "NotStrict",
      `${describeRef(cause)} has the mode ${mode}`,
      "Set spec.mode to STRICT once all callers are in the mesh.",
      cause,
    );
  // The engine reports a write that fails.
  return { fault: `PeerAuthentication ${inventory.namespace}/${name} is not up to date`, cause };
}

function gapsIn(model: Model, workload: Workload, inputs: Inputs): Gap[] {
  const { live, expected, missingRuntime } = workload;
  if (inputs.inventory.problems.length > 0) {
    const fault = "A read failed, so pods may be open that were not seen";
    return [{ fault, cause: refTo(inputs.parent), isUnknown: true }];
  }
  const pods = live.length > 0 ? live : expected;
  const gaps = pods.flatMap((pod) => proxyGap(pod, workload, inputs) ?? policyGap(pod, model, workload, inputs) ?? []);
  if (live.length > 0 || !missingRuntime) return gaps;
  if (!inputs.read.assume({ kind: "ServingRuntime", namespace: inputs.inventory.namespace, name: missingRuntime })) {
    const fault = `it has no pods, and its runtime ${JSON.stringify(missingRuntime).slice(0, 80)} does not exist`;
    gaps.push({ ...gap("RuntimeNotFound", fault, "Create the runtime, or correct its name."), isUnknown: true });
  }
  return gaps;
}

/** Empty for a model that is protected. */
function gapsByModel({ served }: Census, inputs: Inputs): Map<Model, Gap[]> {
  const { graphs, llms } = inputs.inventory;
  const ownGaps = (model: Model): Gap[] => model.workloads.flatMap((workload) => gapsIn(model, workload, inputs));
  const gaps = new Map([...graphs, ...llms].map((model) => [model, ownGaps(model)]));
  for (const { service, mode } of served) {
    const own = mode === "ModelMesh" ? [MODEL_MESH] : ownGaps(service);
    // A router calls with its own certificate, for whoever reaches it.
    const routers = graphs.filter(({ object }) => object.calls.includes(service.object.metadata.name));
    const inherited = routers.flatMap((router) => {
      const cause = refTo(router.object);
      const fault = `${describeRef(cause)} passes its callers' requests on`;
      return (gaps.get(router) ?? []).map(({ isUnknown }): Gap => ({ fault, cause, isUnknown }));
    });
    gaps.set(service, [...own, ...inherited]);
  }
  return gaps;
}

export interface Protection {
  counts: { protected: number; unprotected: number; unknownProtection: number };
  problems: Problem[];
  evidence: Evidence[];
  notes: string[];
  /** By model, the count that it is among. */
  standings?: Map<string, keyof Protection["counts"]>;
}

function standingOf(gaps: readonly Gap[]): keyof Protection["counts"] {
  if (gaps.length === 0) return "protected";
  return gaps.every(({ isUnknown }) => isUnknown) ? "unknownProtection" : "unprotected";
}

function summaryOf(gapsOfModels: Map<Model, Gap[]>): Protection {
  const summary: Protection = {
    counts: { protected: 0, unprotected: 0, unknownProtection: 0 },
    problems: [],
    evidence: [],
    notes: [],
  };
  const groups = new Map<string, { gap: Gap; object: Ref; models: Set<string> }>();
  for (const [model, gaps] of gapsOfModels) {
    summary.counts[standingOf(gaps)]++;
    // Pods that do not exist yet show nothing.
    if (model.workloads.some(({ live }) => live.length > 0)) summary.evidence.push(WORKING);
    for (const gap of gaps) {
      const object = gap.cause ?? refTo(model.object);
      const group = ensure(groups, `${describeRef(object)} ${gap.fault}`, () => ({
        gap,
        object,
        models: new Set<string>(),
      }));
      group.models.add(describeRef(refTo(model.object)));
    }
  }
  for (const { gap, object, models } of groups.values()) {
    const names = someOf([...models], models.size, 10);
    const verdict = gap.isUnknown ? "not known to be protected" : "not protected";
    const message = gap.cause
      ? `${gap.fault}. So ${models.size > 1 ? "these are" : "this is"} ${verdict}: ${names}`
      : `${names} is ${verdict}: ${gap.fault}`;
    const problem = gap.problem && { ...gap.problem, message, object };
    if (problem) summary.problems.push({ ...problem, tenant: !gap.cause && problem.severity === "Warning" });
    else summary.notes.push(message);
    const reason = problem?.reason ?? (gap.isUnknown ? "NotAllKnown" : "Progressing");
    summary.evidence.push(problem && !gap.isUnknown ? failing(problem) : { is: "unknown", reason, message });
  }
  return summary;
}

export function protectionOf(
  parent: InferenceMTLS,
  census: Census,
  inventory: Inventory,
  rootNamespace: string,
  read: Reader,
): Protection {
  const namespaceLabels = read.namespaceLabels(inventory.namespace) ?? {};
  const policies = policiesIn(inventory.namespace, read);
  const inputs: Inputs = { parent, inventory, namespaceLabels, policies, entitlements: new Map(), rootNamespace, read };
  const gaps = gapsByModel(census, inputs);
  const summary = summaryOf(gaps);
  if (read.isPreview)
    summary.standings = new Map([...gaps].map(([{ object }, own]) => [describeRef(refTo(object)), standingOf(own)]));
  return summary;
}
