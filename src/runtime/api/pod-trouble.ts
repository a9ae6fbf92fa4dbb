// What keeps a pod from running, by the reasons that `kubectl get pods` shows. What a container or its runtime wrote is
// left out, since it may quote a Secret of a cluster whose Secrets are not known here.
import type { ContainerStatus, PodStatus } from "kubernetes-types/core/v1.js";

export interface PodTrouble {
  reason: string;
  /** It begins with the reason. */
  message: string;
}

const MAX_MESSAGE = 300;

const trouble = (reason: string, detail?: string): PodTrouble => ({
  reason,
  message: (detail ? `${reason}: ${detail}` : reason).slice(0, MAX_MESSAGE),
});

const STARTING = ["ContainerCreating", "PodInitializing"];

/** The kubelet alternates between a failure and its back-off. Each pair gives one text, so that status holds still. */
function troubleOfContainer({ name, image, state, lastState, restartCount }: ContainerStatus): PodTrouble | undefined {
  const { reason, message } = state?.waiting ?? {};
  const container = `container ${name}`;
  if (reason === "ErrImagePull" || reason === "ImagePullBackOff")
    return trouble("ImagePullBackOff", `${container} cannot pull ${image}`);
  const end = state?.terminated ?? lastState?.terminated;
  const how = end?.reason === "OOMKilled" ? "ran out of memory" : `exited with ${end?.exitCode}`;
  const hasFailed = Boolean(state?.terminated?.exitCode);
  if (reason === "CrashLoopBackOff" || (hasFailed && restartCount > 0))
    return trouble("CrashLoopBackOff", `${container} ${end ? how : "keeps crashing"}`);
  if (hasFailed) return trouble("Error", `${container} ${how}`);
  if (!reason || STARTING.includes(reason)) return undefined;
  // This one names the Secret or ConfigMap that is missing.
  return trouble(reason, reason === "CreateContainerConfigError" ? `${container}: ${message}` : container);
}

export function troubleOfPod(status: PodStatus = {}): PodTrouble | undefined {
  if (status.phase === "Succeeded") return undefined;
  const scheduling = status.conditions?.find(({ type }) => type === "PodScheduled");
  if (scheduling?.status === "False" && scheduling.reason === "Unschedulable")
    return trouble("Unschedulable", scheduling.message);
  const containers = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  return containers.map(troubleOfContainer).find((found) => found !== undefined);
}
