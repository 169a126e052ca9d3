import type { KubernetesObject } from '../../../index.js';

const maxOrphanings = 10_000;

/**
 * Whether the template is being deleted with `--cascade=orphan`. For two kinds the API server does
 * that unasked, so it says nothing of the user's wish.
 */
export function isOrphaningDeletion({ apiVersion, kind, metadata }: KubernetesObject): boolean {
  if (!metadata.deletionTimestamp || !metadata.finalizers?.includes('orphan')) return false;
  return !['batch/v1 Job', 'v1 ReplicationController'].includes(`${apiVersion} ${kind}`);
}

/** The UIDs of such templates, as their watch events showed. One is often gone before a run can read it. */
export class Orphanings {
  readonly #uids = new Set<string>();

  note(template: KubernetesObject): void {
    if (isOrphaningDeletion(template)) this.#uids.add(template.metadata.uid);
    if (this.#uids.size > maxOrphanings) this.#uids.delete(this.#uids.values().next().value!);
  }

  has(uid: string): boolean {
    return this.#uids.has(uid);
  }
}
