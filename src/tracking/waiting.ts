import { formatKey, type GroupKind, type ObjectKey } from '../objects/types.js';
import { findCause, KubeloopError } from '../support/errors.js';

/** One thing that a run ended to wait for. The run has subscribed to it, so its change wakes the key. */
export interface Wait {
  /** An object is to become Current or to be gone, or a kind is to be served. */
  readonly until: 'ready' | 'deleted' | 'installed';
  readonly cluster: string;
  /** Absent where `ctx.ready` was given `undefined`, and no read shows what is missing. */
  readonly kind?: GroupKind;
  readonly key?: ObjectKey;
  /** How it stands now. It may quote a Secret. */
  readonly message: string;
}

/** Unwinds the user's function. It is no failure, and the run waits even if it is caught. */
export class WaitingError extends KubeloopError {
  override name = 'WaitingError';
}

export function isWaiting(error: unknown): boolean {
  return findCause(error, (it) => it instanceof WaitingError) !== undefined;
}

/** Such as `Deployment shop/web`. `home` is the cluster that goes without saying. */
export function subjectOf({ cluster, kind, key }: Omit<Wait, 'message'>, home: string): string {
  if (!kind) return 'an object';
  const where = cluster === home ? '' : ` in cluster "${cluster}"`;
  return `${key ? `${kind.kind} ${formatKey(key)}` : `the kind ${kind.kind}`}${where}`;
}

/** Such as `Waiting for Deployment shop/web to be ready (and 2 more): Available: 0/1`. */
export function describeWaits(waits: readonly Wait[], home: string): string {
  const first = waits[0]!;
  const count = new Set(waits.map((it) => subjectOf(it, home))).size;
  const others = count > 1 ? ` (and ${count - 1} more)` : '';
  return `Waiting for ${subjectOf(first, home)} to be ${first.until}${others}: ${first.message}`;
}

/** The wait for an object that is being deleted. */
export function deletionOf(
  cluster: string,
  kind: GroupKind,
  { namespace, name, finalizers = [] }: ObjectKey & { readonly finalizers?: readonly string[] },
): Wait {
  const message =
    finalizers.length > 0 ? `it has the finalizers ${finalizers.join(', ')}` : 'it is terminating';
  return { until: 'deleted', cluster, kind, key: { namespace, name }, message };
}
