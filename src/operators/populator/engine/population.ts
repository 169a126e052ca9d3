import { PersistentVolume, PersistentVolumeClaim, Pod } from '../../../api/core/v1.js';
import {
  isAlreadyExists,
  type BaseContext,
  type Draft,
  type KubernetesObject,
  type Resource,
} from '../../../index.js';
import { keyOf, messageOf } from '../../shared.js';
import { podLabel, podNameOf, primeNameOf, type Names } from './names.js';
import { operation, type Result } from './operation.js';
import type { PopulatorOptions } from './options.js';

interface Populator {
  readonly options: PopulatorOptions<KubernetesObject>;
  readonly names: Names;
}

/** The index by which a claim's volume is found before the claim itself names it. */
export const volumeIndexes = {
  claim: ({ spec }: PersistentVolume) =>
    spec?.claimRef ? [`${spec.claimRef.namespace}/${spec.claimRef.name}`] : [],
};

/** One run for one claim, and the objects that belong to that claim. */
export class Population {
  readonly options: Populator['options'];
  readonly names: Names;
  readonly claim: PersistentVolumeClaim;
  readonly ctx: BaseContext;
  readonly primeKey: { readonly namespace: string; readonly name: string };

  constructor(populator: Populator, claim: PersistentVolumeClaim, ctx: BaseContext) {
    this.options = populator.options;
    this.names = populator.names;
    this.claim = claim;
    this.ctx = ctx;
    const { namespace = claim.metadata.namespace } = this.options;
    this.primeKey = { namespace, name: primeNameOf(claim) };
  }

  async prime(): Promise<PersistentVolumeClaim | undefined> {
    return this.#ifOwn(await this.ctx.get(PersistentVolumeClaim, this.primeKey));
  }

  async pod(): Promise<Pod | undefined> {
    if (!this.options.pod) return undefined;
    const key = { namespace: this.primeKey.namespace, name: podNameOf(this.claim) };
    return this.#ifOwn(await this.ctx.get(Pod, key));
  }

  /** Everything in the working namespace is the populator's. In the claim's namespace, another's object may have the name. */
  #ifOwn<T extends KubernetesObject>(object: T | undefined): T | undefined {
    if (!object || this.options.namespace !== undefined) return object;
    const { annotations, labels } = object.metadata;
    const isWatched = object.kind !== Pod.kind || labels?.[podLabel] === 'true';
    return isWatched && annotations?.[this.names.sourceRevision] ? object : undefined;
  }

  /** The volumes that are reserved for any claim of this name. */
  volumesFor(key: { namespace: string; name: string }): Promise<PersistentVolume[]> {
    return this.ctx.list(PersistentVolume, { index: { claim: keyOf(key) } });
  }

  /** The volume that this populator has filled and given to the claim. */
  async populatedVolume(): Promise<PersistentVolume | undefined> {
    const { metadata, spec } = this.claim;
    return (await this.volumesFor(metadata)).find(
      (volume) =>
        volume.spec?.claimRef?.uid === metadata.uid &&
        volume.metadata.name === (spec?.volumeName || volume.metadata.name) &&
        volume.metadata.annotations?.[this.names.populatedFrom] !== undefined,
    );
  }

  /** Gives `undefined` if it exists already: it is someone else's, or the cache is behind. */
  async create<T extends KubernetesObject>(
    kind: Resource<T>,
    draft: Draft<T>,
  ): Promise<T | undefined> {
    try {
      return await this.ctx.create(kind, draft, { owner: this.options.namespace === undefined });
    } catch (error) {
      if (!isAlreadyExists(error)) throw error;
    }
    const key = { namespace: this.primeKey.namespace, name: draft.metadata.name! };
    if (this.#ifOwn(await this.ctx.live.get(kind, key))) return undefined;
    // A Pod without our label is not watched, so its deletion would not wake the claim.
    this.ctx.requeueAfter(10_000);
    return this.warn(
      'PopulatorNameTaken',
      `${kind.kind} ${keyOf(key)} was not made by the populator, which needs that name; delete it`,
    );
  }

  async remove(kind: Resource, object: KubernetesObject | undefined): Promise<void> {
    if (object && !object.metadata.deletionTimestamp) await this.ctx.delete(kind, object);
  }

  begin(): void {
    this.ctx.state(operation).begin(this.ctx.metrics);
  }

  record(result: Result): void {
    this.ctx.state(operation).record(result);
  }

  inform(reason: string, message: string): void {
    this.ctx.event({ reason, message, component: this.names.component });
  }

  warn(reason: string, message: string): undefined {
    this.ctx.event({ type: 'Warning', reason, message, component: this.names.component });
  }

  /** Tells the claim's owner, who cannot read the log, why a step threw. */
  async reporting<T>(reason: string, step: () => T | Promise<T>): Promise<T> {
    try {
      return await step();
    } catch (error) {
      if (!this.ctx.signal.aborted) this.warn(reason, messageOf(error));
      throw error;
    }
  }
}

const overdueAfterMs = 60_000;

/** Milliseconds until something that began at this time is overdue. */
export function msUntilOverdue(since: string): number {
  return Date.parse(since) + overdueAfterMs - Date.now();
}

/** Whether something that began at this time is overdue. Either way, it schedules another run. */
export function isOverdue(since: string, ctx: BaseContext): boolean {
  const left = msUntilOverdue(since);
  ctx.requeueAfter(left > 0 ? left : 5 * overdueAfterMs);
  return !(left > 0);
}
