import { setImmediate } from 'node:timers/promises';
import { backoff } from '../../../support/clock.js';
import type { Call, Cluster } from '../kinds/call.js';
import { nonEmpty, type Doc } from '../model/document.js';
import { StatusError } from '../model/status.js';
import type { Collection } from '../model/store.js';
import { deleteObject } from '../verbs/delete.js';
import { patch } from '../verbs/patch.js';

/** Identifies a stored object. The UID tells it from a later object of the same name. */
export interface ObjectRef {
  readonly collection: Collection;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
}

export function refOf(collection: Collection, { metadata }: Doc): ObjectRef {
  return {
    collection,
    namespace: metadata.namespace ?? '',
    name: metadata.name!,
    uid: metadata.uid!,
  };
}

export function objectAt({ collection, namespace, name, uid }: ObjectRef): Doc | undefined {
  const object = collection.get(namespace, name);
  return object?.metadata.uid === uid ? object : undefined;
}

const tasksPerTurn = 1000;

/**
 * Runs the work of the built-in controllers, one task at a time. Unless a webhook is called or the
 * work is large, it is done before the next request is read.
 */
export class Worker {
  readonly cluster: Cluster;
  readonly #tasks = new Map<string, { run: () => Promise<void>; failures: number }>();
  readonly #retries = new Map<string, NodeJS.Timeout>();
  #running = false;

  constructor(cluster: Cluster) {
    this.cluster = cluster;
  }

  /** Schedules a job for the object as it is when its turn comes, unless that job is waiting already. */
  add(job: string, ref: ObjectRef, run: (object: Doc) => Promise<void>): void {
    this.#schedule(`${job} ${ref.uid}`, 0, async () => {
      const object = objectAt(ref);
      if (object) await run(object);
    });
  }

  stop(): void {
    this.#tasks.clear();
    for (const timer of this.#retries.values()) clearTimeout(timer);
  }

  callOn({ collection, namespace, name }: ObjectRef, subresource = ''): Call {
    const kind = this.cluster.catalog.main(collection.name);
    if (!kind) throw new StatusError(404, 'NotFound', `${collection.name} is no longer served`);
    const manager = 'kube-controller-manager';
    return { cluster: this.cluster, kind, namespace, name, subresource, manager, warnings: [] };
  }

  async delete(ref: ObjectRef, propagationPolicy?: string): Promise<void> {
    await deleteObject(this.callOn(ref), {
      propagationPolicy,
      preconditions: { uid: ref.uid },
    });
  }

  /** Replaces a list in the metadata of the object, if that has not changed since it was read. */
  async setList(
    ref: ObjectRef,
    read: Doc,
    name: 'finalizers' | 'ownerReferences',
    items: readonly unknown[],
  ): Promise<void> {
    const metadata = {
      resourceVersion: read.metadata.resourceVersion,
      [name]: nonEmpty(items) ?? null,
    };
    await patch(this.callOn(ref), 'merge', { metadata });
  }

  async removeFinalizer(ref: ObjectRef, finalizer: string): Promise<void> {
    const object = objectAt(ref);
    const finalizers = object?.metadata.finalizers;
    if (!finalizers?.includes(finalizer)) return;
    await this.setList(
      ref,
      object!,
      'finalizers',
      finalizers.filter((name) => name !== finalizer),
    );
  }

  #schedule(key: string, failures: number, run: () => Promise<void>): void {
    if (this.cluster.signal.aborted) return;
    clearTimeout(this.#retries.get(key));
    this.#retries.delete(key);
    this.#tasks.set(key, { run, failures });
    if (this.#running) return;
    this.#running = true;
    queueMicrotask(() => void this.#drain());
  }

  async #drain(): Promise<void> {
    let done = 0;
    for (const [key, { run, failures }] of this.#tasks) {
      this.#tasks.delete(key);
      try {
        await run();
      } catch (error) {
        if (!(error instanceof StatusError && error.code === 404))
          this.#retry(key, failures + 1, run);
      }
      if (++done % tasksPerTurn === 0) await setImmediate();
    }
    this.#running = false;
  }

  #retry(key: string, failures: number, run: () => Promise<void>): void {
    if (this.cluster.signal.aborted || this.#tasks.has(key)) return;
    const timer = setTimeout(() => this.#schedule(key, failures, run), backoff(failures, 5, 1000));
    this.#retries.set(key, timer.unref());
  }
}
