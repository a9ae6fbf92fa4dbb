// All that a controller may use.
export { compareText, groupOf, isRecord, nameKey, parseNameKey, timestamp, versionOf } from "../kube/objects.js";
export { LAST_APPLIED, plainType } from "../kube/objects.js";
export type { AnyObject, ApiResource, KubeObject, Labels, Metadata, ObjectName } from "../kube/objects.js";
export type { Discovery } from "../kube/objects.js";
export { parseJson } from "../kube/json.js";
export { ResourceCatalog, resourceDefinedBy } from "../kube/resources.js";
/** @internal */
export { parseDocuments, type RawDocument } from "../kube/yaml/documents.js";
/** @internal Its declarations need js-yaml's, which users do not have. */
export { parseYaml } from "../kube/yaml/parse.js";
export { digitsAt, mapValues, setInteger, withDigitsOf } from "../kube/integers.js";
export { isValidSelector, matchesSelector, type LabelSelector } from "../kube/selectors.js";
export { winnerOf } from "./api/contest.js";
export { defineController } from "./api/controller.js";
export type { Controller, KubeconfigSecret, ParentResult, Result, StatusInput } from "./api/controller.js";
export { ConfigMap, Namespace, Secret, secretValue, Service, textAt } from "./api/core-kinds.js";
export type { ServicePort } from "./api/core-kinds.js";
export { isPlaceholder, UNRESOLVED_NAME, type MissingInput } from "./api/placeholder.js";
export { failing, NO_EVIDENCE, WORKING, type Evidence } from "./api/evidence.js";
export { durationMs, fields } from "./api/fields.js";
export { defineKind, fieldsOf, type Kind, type KindOptions, type Loss } from "./api/kind.js";
export {
  distinctOutputs,
  output,
  type Exclusion,
  type Output,
  type OutputOptions,
  type Removal,
} from "./api/output.js";
export { describeLoss, losesData, type Cause, type CauseOf, type Permission } from "./api/loss.js";
export { APPROVE, asksToBeKept, DELETION_POLICY, isSuspended, MANAGED_BY, MARK, type ParentId } from "./api/mark.js";
export { fieldsIn, isWhole, itemKeyIn, memberOf, namesItem, type FieldSet } from "./api/managed-fields.js";
export { isSavedState, unmarkedMetadata } from "./api/ownership.js";
export { describeRef, refTo, someOf, type Problem, type Ref } from "./api/problem.js";
export { defineIndex, defineMemo } from "./api/reader.js";
export type { Attempt, Index, Memo, OwnerName, Reader, Reserved, UrlRequest, UrlResult } from "./api/reader.js";
export { defineResource, withRules, type ObjectOf, type Resource } from "./api/resource.js";
export { withNewValueRule } from "./api/new-values.js";
export { withTransitionRules } from "./api/transitions.js";
export { conditionsIn, type Condition, type StandardStatus } from "./api/status.js";
export { mayBeCustom } from "../kube/groups.js";
export { byAge, digest, ensure, equal, generatedName, own } from "./values.js";
export { messageOf, UserError } from "../kube/errors.js";
export { crdOf, standInCrdOf } from "./api/crd.js";
export type { ControllerGroup, Flag, Settings } from "./api/group.js";
export { COMMON_CONDITIONS, healthOf, HEALTHY, NOT_OBSERVED, outdatedStatus, type Health } from "./api/health.js";
export { troubleOfPod } from "./api/pod-trouble.js";
export { mapObservedGenerations, REPORTED_BY, type StatusReport } from "./api/status-report.js";
export { AILMENTS, type AilingWorkload, type ItemProgress, type ClusterProgress } from "./api/workloads.js";
export type { ItemStage } from "./api/stages.js";
export type { WorkloadTotals } from "./api/workloads.js";
