import { apiErrorOf, isConflict } from '../../client/errors.js';
import { isTerminating } from '../../objects/lifecycle.js';
import type { KubernetesObject } from '../../objects/types.js';
import { messageOf } from '../../support/errors.js';
import type { ClusterAccess } from '../cluster.js';
import type { Authorship } from './authorship.js';
import { findObjects, nameOf } from './snapshot.js';
import type { Trace } from './trace.js';

/**
 * Replaces each reconciled object as `kubectl replace` with its author's manifest would: the labels,
 * annotations and finalizers that only the operator has set are erased. The rest stays as it is, since
 * a field that the operator set in a spec may rightly record history.
 */
export async function replaceParents(
  clusters: ReadonlyMap<string, ClusterAccess>,
  authorship: Authorship,
  trace: Trace,
  signal: AbortSignal,
): Promise<void> {
  for (const found of await findObjects(clusters, authorship.parentKinds, signal)) {
    if (authorship.hasMade(found) || isTerminating(found.object)) continue;
    const { client } = clusters.get(found.cluster)!;
    let object: KubernetesObject | undefined = found.object;
    while (object) {
      const { authored, erased } = asAuthored(object, authorship);
      if (erased.length === 0) break;
      try {
        await client.update(found.resource, authored, { signal });
        trace.note(`fault: ${nameOf(found)} is replaced, and loses ${erased.join(', ')}`);
        break;
      } catch (error) {
        if (!apiErrorOf(error)) throw error;
        // A webhook may protect what the operator wrote, which is one way to survive this.
        if (!isConflict(error)) trace.note(`a replacement is refused: ${messageOf(error)}`);
        object = isConflict(error)
          ? await client.get(found.resource, object, { signal })
          : undefined;
      }
    }
  }
}

function asAuthored(
  object: KubernetesObject,
  authorship: Authorship,
): { authored: KubernetesObject; erased: string[] } {
  const erased = new Set<string>();
  const stays = (part: 'labels' | 'annotations' | 'finalizers', name: string): boolean => {
    const isOperators = authorship.hasSet(object, part, name);
    if (isOperators) erased.add(name);
    return !isOperators;
  };
  const kept = (part: 'labels' | 'annotations'): Record<string, string> =>
    Object.fromEntries(
      Object.entries(object.metadata[part] ?? {}).filter(([name]) => stays(part, name)),
    );
  const metadata = {
    ...object.metadata,
    labels: kept('labels'),
    annotations: kept('annotations'),
    finalizers: object.metadata.finalizers?.filter((name) => stays('finalizers', name)),
  };
  return { authored: { ...object, metadata }, erased: [...erased] };
}
