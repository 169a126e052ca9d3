import type { PersistentVolume, PersistentVolumeClaim, Pod } from '../../../api/core/v1.js';
import type { GroupKind } from '../../../index.js';
import type { ReferenceGrant } from '../kinds.js';
import { containerName, foundVolume, type Names } from './names.js';

const maxMessageLength = 800;
const provisionedBy = 'pv.kubernetes.io/provisioned-by';
/** Kubernetes puts this on an existing volume that it has matched to a claim. */
const boundByController = 'pv.kubernetes.io/bound-by-controller';

export function refersTo({ spec }: PersistentVolumeClaim, { group, kind }: GroupKind): boolean {
  const ref = spec?.dataSourceRef;
  return ref?.kind === kind && (ref.apiGroup ?? '') === group;
}

/** `Lost` is a claim that was bound once. */
export function wasBound({ status }: PersistentVolumeClaim): boolean {
  return status?.phase === 'Bound' || status?.phase === 'Lost';
}

export function isBlock({ spec }: PersistentVolumeClaim): boolean {
  return spec?.volumeMode === 'Block';
}

export function isGranted(
  { metadata, spec }: PersistentVolumeClaim,
  grants: readonly ReferenceGrant[],
): boolean {
  const { apiGroup, kind, name } = spec!.dataSourceRef!;
  return grants.some(
    ({ spec: { from = [], to = [] } = {} }) =>
      from.some(
        (it) =>
          !it.group && it.kind === 'PersistentVolumeClaim' && it.namespace === metadata.namespace,
      ) &&
      to.some(
        (it) => it.group === (apiGroup ?? '') && it.kind === kind && (!it.name || it.name === name),
      ),
  );
}

/** Whether a provisioner made the volume for its present claim, so that it holds nobody's data. */
export function wasMadeForItsClaim({ metadata: { annotations = {} } }: PersistentVolume): boolean {
  return (
    provisionedBy in annotations &&
    !(boundByController in annotations || foundVolume in annotations)
  );
}

/** Whether the volume would pass for a new one after a restore, which strips the annotation that says otherwise. */
export function needsFoundMark({ metadata: { annotations = {} } }: PersistentVolume): boolean {
  return (
    provisionedBy in annotations &&
    boundByController in annotations &&
    !(foundVolume in annotations)
  );
}

type PodVerdict =
  | { readonly is: 'terminating' | 'stale' | 'starting' | 'working' | 'done' }
  | { readonly is: 'blocked' | 'failed'; readonly cause: string };

/** What a Pod says about the prime claim's volume. Only `done` means that it is complete. */
export function judgePod(pod: Pod, prime: PersistentVolumeClaim, names: Names): PodVerdict {
  const { metadata, spec, status = {} } = pod;
  // A container that is told to stop may well exit with 0.
  if (metadata.deletionTimestamp) return { is: 'terminating' };
  const madeFor = metadata.annotations?.[names.primeUid];
  const isStale = madeFor
    ? madeFor !== prime.metadata.uid
    : metadata.creationTimestamp < prime.metadata.creationTimestamp;
  const hasVolume = spec?.volumes?.some(
    (it) => it.persistentVolumeClaim?.claimName === prime.metadata.name,
  );
  if (isStale || !hasVolume) return { is: 'stale' };
  const condition = (type: string) => status.conditions?.find((it) => it.type === type);
  const containers = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];

  if (status.phase === 'Succeeded') {
    const disruption = condition('DisruptionTarget');
    if (disruption?.status !== 'True') return { is: 'done' };
    return { is: 'failed', cause: sentence('it was disrupted', disruption.message) };
  }
  if (status.phase === 'Failed') {
    const ended = containers.find(({ state }) => state?.terminated?.exitCode);
    const { exitCode, reason, message } = ended?.state?.terminated ?? {};
    const exit =
      ended &&
      `${ended.name === containerName ? '' : `container ${ended.name}: `}exit code ${exitCode}` +
        (reason && reason !== 'Error' ? ` (${reason})` : '');
    const cause = sentence(status.reason, status.message, exit, message);
    return { is: 'failed', cause: cause || 'it gave no reason' };
  }
  const waiting = containers
    .map(({ state }) => state?.waiting)
    .find((it) => /Err|BackOff|Invalid/.test(it?.reason ?? ''));
  if (waiting) return { is: 'blocked', cause: sentence(waiting.reason, waiting.message) };
  const scheduled = condition('PodScheduled');
  // Until its claim is bound, a Pod is unschedulable as a matter of course.
  if (scheduled?.status === 'False' && prime.status?.phase === 'Bound') {
    if (!/unbound immediate/.test(scheduled.message ?? ''))
      return { is: 'blocked', cause: sentence(scheduled.reason, scheduled.message) };
  }
  const hasStarted = status.phase === 'Running' || containers.some(({ state }) => state?.running);
  return { is: hasStarted ? 'working' : 'starting' };
}

/** One line for an Event. Of a long part, such as a log, the end is kept. */
function sentence(...parts: readonly (string | undefined)[]): string {
  return parts
    .map((part = '') => part.trim().replace(/\s*\n\s*/g, ' | '))
    .map((part) => (part.length > maxMessageLength ? `…${part.slice(-maxMessageLength)}` : part))
    .filter(Boolean)
    .join(': ');
}

export function retryDelay(
  failures: number,
  { first = 10_000, max = 300_000 }: { readonly first?: number; readonly max?: number } = {},
): number {
  return Math.min(first * 2 ** (failures - 1), max);
}
