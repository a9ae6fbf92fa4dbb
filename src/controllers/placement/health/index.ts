// How a delivered object's health is judged, in each mode of delivery. The engine calls a judge at every change of the
// object, with no reader. What a judge needs beside the object is therefore found out here, and bound into it.
import { defineKind, defineMemo, healthOf, HEALTHY, isRecord, mayBeCustom } from "../../../runtime/index.js";
import { ensure, nameKey, outdatedStatus, parseNameKey } from "../../../runtime/index.js";
import type { AnyObject, ApiResource, Health, ObjectName, Reader } from "../../../runtime/index.js";
import { ManifestWork } from "../api.js";
import type { Delivery } from "../delivery.js";
import { copyInWork, currentCondition, firstRefused } from "../feedback.js";
import { checkFor, type Check } from "./checks.js";
import { healthByClass, isClaim, mayAwaitConsumer, undecidedClaim } from "./claims.js";
import { AWAITS_STATUS, hasStatus, hasWaited, neverHasStatus } from "./first-status.js";
import { hasPods, troubleOfPods } from "./pods.js";

/** On a hub object, with the value `ignore`: it counts as healthy once it is delivered. */
const HEALTH = "meshwright.dev/health";

/** With ocm, the health of every object on a cluster whose agent does not report. */
export const SILENT = {
  is: "unknown",
  message: "its ManagedCluster is not available",
  isSilent: true,
} as const satisfies Health;

const FIRST_STATUS_MS = 30_000;
/** An agent takes up to 20 s more to tell of it. */
const FIRST_FEEDBACK_MS = 60_000;

type Delivered = Pick<Delivery, "clusterItem" | "manifest" | "decider">;
type Judge<T> = (live: T) => Health;

interface Findings {
  /** Of the object that they are about. One that is made again starts afresh. */
  uid?: string;
  isWaitOver?: boolean;
  /** For a claim that may wait for its first consumer. */
  byClass?: Health;
  ofPods?: string;
}

/** It never will succeed until someone starts it, and then it counts. */
const isSuspendedJob = ({ apiVersion, kind, spec }: AnyObject): boolean =>
  apiVersion === "batch/v1" && kind === "Job" && isRecord(spec) && spec.suspend === true;

function builtInHealth(copy: AnyObject, type: ApiResource, findings: Findings): Health {
  const health = healthOf(copy);
  if (health.is === "healthy")
    return mayBeCustom(type) && !hasStatus(copy) && !findings.isWaitOver ? AWAITS_STATUS : health;
  if (findings.byClass && mayAwaitConsumer(copy)) return findings.byClass;
  const isAtRest = isSuspendedJob(copy) && health.is === "progressing" && !copy.metadata.deletionTimestamp;
  return isAtRest ? HEALTHY : health;
}

function judged(copy: AnyObject, type: ApiResource, check: Check | undefined, findings: Findings): Health {
  const health = check ? check.judge(copy) : builtInHealth(copy, type, findings);
  if (health.is === "healthy" || !findings.ofPods) return health;
  return { ...health, message: `${health.message}. ${findings.ofPods}` };
}

const isIgnored = ({ metadata }: AnyObject): boolean => metadata.annotations?.[HEALTH] === "ignore";

/** A mistyped annotation shows only where it would have made a difference. */
function notingAnnotation(health: Health, { metadata }: AnyObject): Health {
  if (health.is === "healthy" || metadata.annotations?.[HEALTH] === undefined) return health;
  return { ...health, message: `${health.message} (${HEALTH} has no effect unless it is "ignore")` };
}

/** A memo, so that an item is derived again only when these change, and not at each change of its copy's status. */
const findingsOn = defineMemo({
  name: "health of",
  confidential: true,
  compute(read, cluster: string, typeText: string, key: string, decider: string): Findings {
    const type = JSON.parse(typeText) as ApiResource;
    const plan = decider || undefined;
    const { value: copy, problem } = read.attempt(() =>
      read.output(defineKind({ ...type, cluster }), parseNameKey(key)),
    );
    // The engine itself reports a copy that cannot be read, and calls no judge for it.
    if (problem) return {};
    const check = checkFor(plan, type, read);
    if (!copy || outdatedStatus(copy) || judged(copy, type, check, {}).is === "healthy") return {};
    const { uid, creationTimestamp: since } = copy.metadata;
    if (hasPods(type)) {
      const ofPods = troubleOfPods(copy, cluster, read);
      return ofPods ? { uid, ofPods } : {};
    }
    if (isClaim(type)) return mayAwaitConsumer(copy) ? { uid, byClass: healthByClass(copy, cluster, read) } : {};
    if (hasStatus(copy)) return {};
    return {
      uid,
      isWaitOver: hasWaited({ since, longestMs: FIRST_STATUS_MS, plan }, read) || neverHasStatus(type, read),
    };
  },
});

const alwaysHealthy = (): Health => HEALTHY;

export function judgeOfCopy({ clusterItem, manifest, decider }: Delivered, read: Reader): Judge<AnyObject> {
  if (isIgnored(manifest)) return alwaysHealthy;
  const { type, cluster } = clusterItem;
  const check = checkFor(decider, type, read);
  const needsFindings = hasPods(type) || (!check && (isClaim(type) || mayBeCustom(type)));
  if (read.fromFiles || !(check ?? needsFindings)) return healthOf;
  const findings = needsFindings
    ? read.memo(findingsOn, cluster, JSON.stringify(type), nameKey(clusterItem), decider ?? "")
    : {};
  return (copy) => {
    const health = judged(copy, type, check, findings.uid === copy.metadata.uid ? findings : {});
    return notingAnnotation(health, manifest);
  };
}

/** What the agent must return for the plan's health check, beside what it returns anyway. */
export const checkedFields = ({ clusterItem, decider }: Delivered, read: Reader): string[] =>
  checkFor(decider, clusterItem.type, read)?.paths ?? [];

const CLASS_UNSEEN = undecidedClaim(
  `with ocm, its StorageClass cannot be read. If it does, annotate it with ${HEALTH}=ignore`,
);

function findingsOfWork({ clusterItem: { type }, decider: plan }: Delivered, name: ObjectName, read: Reader): Findings {
  if (read.fromFiles || !(isClaim(type) || mayBeCustom(type))) return {};
  const work = read.output(ManifestWork, name);
  const copy = work && copyInWork(work);
  if (!copy) return {};
  // The work may be much older than its object, if the agent was away.
  const since = work.status?.conditions?.find((one) => one.type === "Available")?.lastTransitionTime;
  const wait = { since, longestMs: FIRST_FEEDBACK_MS, plan };
  // Any claim is Pending at first. Only one that stays so raises the question of its class.
  if (isClaim(type)) return mayAwaitConsumer(copy.object) && hasWaited(wait, read) ? { byClass: CLASS_UNSEEN } : {};
  return hasStatus(copy.object) ? {} : { isWaitOver: hasWaited(wait, read) || neverHasStatus(type, read) };
}

const refusedByAgent = (path: string): Health => ({
  is: "unknown",
  message:
    `its health check reads ${path}, which its cluster's agent does not return. Read single values, or give the agent ` +
    "the feature gate RawFeedbackJsonString, with which it returns up to 1,024 bytes",
});

const plainJudges = new WeakMap<AnyObject, Judge<ManifestWork>>();

export function judgeOfWork(delivered: Delivered, name: ObjectName, read: Reader): Judge<ManifestWork> {
  const { clusterItem, manifest, decider } = delivered;
  const check = checkFor(decider, clusterItem.type, read);
  const findings = check ? {} : findingsOfWork(delivered, name, read);
  const create = (): Judge<ManifestWork> => workJudge(manifest, clusterItem.type, check, findings);
  // With nothing of its own to go by, one judge does for every cluster.
  return check || Object.keys(findings).length > 0 ? create() : ensure(plainJudges, manifest, create);
}

function workJudge(
  manifest: AnyObject,
  type: ApiResource,
  check: Check | undefined,
  findings: Findings,
): Judge<ManifestWork> {
  return (work) => {
    if (currentCondition(work, "Applied")?.status === "False")
      return { is: "failed", message: "its cluster's agent cannot apply it" };
    const copy = copyInWork(work);
    if (!copy?.isCurrent)
      return { is: "progressing", message: "its cluster's agent has not reported the current content" };
    if (isIgnored(manifest)) return HEALTHY;
    const refused = check && firstRefused(work, check.paths);
    const health = refused ? refusedByAgent(refused) : judged(copy.object, type, check, findings);
    return notingAnnotation(health, manifest);
  };
}
