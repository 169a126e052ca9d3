import type { StatusRule } from './options.js';

interface Termination {
  readonly exitCode?: number;
  readonly reason?: string;
}

interface PodStatus {
  readonly phase?: string;
  readonly reason?: string;
  readonly message?: string;
  readonly initContainerStatuses?: readonly ContainerStatus[];
  readonly containerStatuses?: readonly ContainerStatus[];
}

interface ContainerStatus {
  readonly name: string;
  readonly state?: { readonly terminated?: Termination };
}

/** kstatus calls a Pod that has failed Current, since it will not change again. */
export const failedPod: StatusRule = {
  group: '',
  kind: 'Pod',
  compute(object) {
    const { metadata } = object;
    const status = object.status as PodStatus | undefined;
    if (status?.phase !== 'Failed' || metadata.deletionTimestamp) return undefined;
    const ended = [
      ...(status.initContainerStatuses ?? []),
      ...(status.containerStatuses ?? []),
    ].find(({ state }) => state?.terminated?.exitCode);
    // Not the container's own message: that may be its log, with Secrets that we have never seen.
    const { exitCode, reason } = ended?.state?.terminated ?? {};
    const exit = ended && `container ${ended.name} exited with ${exitCode}`;
    const parts = [status.reason, status.message, exit, reason !== 'Error' && reason];
    return { status: 'Failed', message: parts.filter(Boolean).join(': ') || 'its phase is Failed' };
  },
};
