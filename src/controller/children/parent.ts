import { trim } from '../../cache/trim.js';
import { isConflict, isForbidden, isNotFound } from '../../client/errors.js';
import { SupersededError } from '../../definition/errors.js';
import { merged, type Fields } from '../../objects/json.js';
import { compareVersions, isTerminating } from '../../objects/lifecycle.js';
import type { Resource } from '../../objects/resource.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import type { TrackedClient } from '../../tracking/tracked-client.js';

export interface ParentOptions {
  readonly kind: Resource;
  readonly object: KubernetesObject;
  readonly tracked: TrackedClient;
  readonly readOnly: boolean;
  /** The cache's present copy. */
  cached(): KubernetesObject | undefined;
}

export interface ParentPatchOptions {
  readonly subresource?: 'status';
  /** Default true. */
  readonly retryConflicts?: boolean;
}

const maxAttempts = 10;

/**
 * The reconciled object, for the runtime's writes to its status, finalizers and annotations. They
 * are sent one at a time, each with the resourceVersion that it was computed from.
 */
export class Parent {
  readonly kind: Resource;
  readonly label: string;
  readonly readOnly: boolean;
  readonly #options: ParentOptions;
  /** The object as the run was given it, or as its own last write left it. */
  #known: KubernetesObject;
  #writes: Promise<unknown> = Promise.resolve();

  constructor(options: ParentOptions) {
    this.kind = options.kind;
    this.label = `${options.kind.kind} ${formatKey(options.object.metadata)}`;
    this.readOnly = options.readOnly;
    this.#options = options;
    this.#known = options.object;
  }

  /** The newer of the cached copy and the last reply. */
  get object(): KubernetesObject {
    const cached = this.#options.cached();
    if (cached?.metadata.uid !== this.#known.metadata.uid) return this.#known;
    const order = compareVersions(
      cached.metadata.resourceVersion,
      this.#known.metadata.resourceVersion,
    );
    return order !== undefined && order > 0 ? cached : this.#known;
  }

  /**
   * Sends the merge patch that `change` computes from the latest object, if it returns one. After a
   * conflict the object is read again, and `change` is called again.
   */
  patch(
    change: (latest: KubernetesObject) => Fields | undefined,
    options: ParentPatchOptions = {},
  ): Promise<KubernetesObject> {
    const { tracked } = this.#options;
    const earlier = this.#writes;
    const written = tracked.call(async () => {
      await earlier;
      return this.#patch(change, options);
    });
    this.#writes = Promise.allSettled([earlier, written]);
    return written;
  }

  checkWritable(): void {
    if (this.readOnly)
      throw new KubeloopError(`cannot write to ${this.label}: for has readOnly set; remove it`);
  }

  /** Asks the server, and throws if the object has gone or its deletion has begun since the run did. */
  confirm(): Promise<void> {
    return this.#options.tracked.call(async () => {
      if (this.#hasBegunDeletion(await this.#reread()))
        throw new SupersededError(`${this.label} is being deleted`);
    });
  }

  /** Whether `confirm` is likely to throw, judging by the cache. */
  get seemsDeleted(): boolean {
    const isCached = this.#options.cached()?.metadata.uid === this.#known.metadata.uid;
    return !isCached || this.#hasBegunDeletion(this.object);
  }

  #hasBegunDeletion(latest: KubernetesObject): boolean {
    return isTerminating(latest) && !isTerminating(this.#options.object);
  }

  /** False only if the server says that no object of the parent's kind has this key and UID. */
  mayHaveSibling(key: ObjectKey, uid: string): Promise<boolean> {
    const { kind, tracked } = this.#options;
    return tracked.call(async () => {
      try {
        return (await tracked.client.get(kind, key))?.metadata.uid === uid;
      } catch (error) {
        if (isForbidden(error)) return true;
        throw error;
      }
    });
  }

  async #patch(
    change: (latest: KubernetesObject) => Fields | undefined,
    { subresource, retryConflicts = true }: ParentPatchOptions,
  ): Promise<KubernetesObject> {
    const { kind, tracked } = this.#options;
    let latest = retryConflicts ? this.object : this.#known;
    for (let attempt = 1; ; attempt++) {
      const patch = change(latest);
      if (!patch) return latest;
      this.checkWritable();
      // The precondition is a version and not a UID, since `/status` ignores a wrong UID.
      const { resourceVersion } = latest.metadata;
      const metadata = merged(patch.metadata as Fields, { resourceVersion });
      try {
        const stored = await tracked.client.patch(kind, latest, merged(patch, { metadata }), {
          subresource,
        });
        return (this.#known = trim(stored));
      } catch (error) {
        if (!isConflict(error) && !isNotFound(error)) throw error;
        latest = await this.#reread();
        if (isNotFound(error) && subresource) {
          throw new KubeloopError(
            `cannot write the status of ${this.label}: its kind has no status subresource; add one to its CRD or, if that is not yours, write the status with ctx.patch`,
            { cause: error },
          );
        }
        if (!retryConflicts || attempt === maxAttempts) throw error;
      }
    }
  }

  async #reread(): Promise<KubernetesObject> {
    const { kind, tracked } = this.#options;
    const live = await tracked.client.get(kind, this.#known);
    if (live?.metadata.uid === this.#known.metadata.uid) return trim(live);
    throw new SupersededError(`${this.label} was ${live ? 'replaced' : 'deleted'} during its run`);
  }
}
