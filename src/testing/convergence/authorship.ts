import { isInventory } from '../../controller/children/inventory.js';
import { fieldIn, type FieldSet } from '../../objects/field-set.js';
import { sameKind } from '../../objects/resource.js';
import type { GroupKind, KubernetesObject, ManagedFieldsEntry } from '../../objects/types.js';
import type { OperatorRequest } from '../faults/requests.js';
import type { Harness } from '../operator/harness.js';
import type { Found } from './snapshot.js';

/** Tells what the operator wrote from what the scenario, a stand-in or a server did. */
export class Authorship {
  readonly #operator: string;
  readonly #managers: readonly string[];
  readonly #writes: readonly OperatorRequest[];
  /** The kinds that its controllers reconcile, those from `ctx.start` too. */
  readonly parentKinds: readonly GroupKind[];

  constructor({ name, replicas: [main], recorder }: Harness) {
    const specs = main?.runtime.core?.manager.runners.map(({ spec }) => spec) ?? [];
    this.#operator = name;
    this.#managers = specs.map(({ ownership }) => ownership.fieldManager);
    this.#writes = recorder.writes;
    this.parentKinds = specs.map(({ kind }) => kind);
  }

  isOperators({ manager }: ManagedFieldsEntry): boolean {
    return [this.#operator, ...this.#managers].some((it) => `${manager}/`.startsWith(`${it}/`));
  }

  /** Whether the operator created or applied the object. */
  hasMade({ cluster, object, ...kind }: Found): boolean {
    const { metadata } = object;
    // The writes of inventories are not recorded.
    if (isInventory(object)) return true;
    return this.#writes.some(
      (write) =>
        ['create', 'apply'].includes(write.verb) &&
        !write.subresource &&
        sameKind(write, kind) &&
        write.name === metadata.name &&
        write.namespace === metadata.namespace &&
        // The operator's own providers may call a member by another name than the scenario does.
        (write.cluster === cluster || Boolean(write.cluster && cluster)),
    );
  }

  isOnlyWriter({ metadata }: KubernetesObject, subresource?: 'status'): boolean {
    const entries = (metadata.managedFields ?? []).filter(
      (it) => !subresource || it.subresource === subresource,
    );
    return entries.length > 0 && entries.every((it) => this.isOperators(it));
  }

  /** Whether only the operator has set this label, annotation or finalizer. */
  hasSet(
    { metadata }: KubernetesObject,
    part: 'labels' | 'annotations' | 'finalizers',
    name: string,
  ): boolean {
    const step = part === 'finalizers' ? `v:${JSON.stringify(name)}` : `f:${name}`;
    const holds = (set?: FieldSet): boolean =>
      step in (fieldIn(fieldIn(set, 'metadata'), part) ?? {});
    const entries = (metadata.managedFields ?? []).filter(({ fieldsV1 }) => holds(fieldsV1));
    return entries.length > 0 && entries.every((it) => this.isOperators(it));
  }
}
