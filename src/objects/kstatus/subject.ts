import { KubeloopError } from '../../support/errors.js';
import { field, isRecord, valueAt } from '../json.js';
import { formatGroupKind, parseApiVersion } from '../resource.js';
import { formatKey, type GroupKind } from '../types.js';

export interface ReadCondition {
  readonly type: string;
  readonly status: string;
  readonly reason: string;
  readonly message: string;
  readonly observedGeneration: bigint | undefined;
}

export function integerOf(value: unknown): bigint | undefined {
  if (typeof value === 'bigint') return value;
  return Number.isSafeInteger(value) ? BigInt(value as number) : undefined;
}

/**
 * An object whose status is being computed. Paths have dots between their steps. As in kstatus, a
 * value of the wrong type is an error to the strict readers, and absent to the others.
 */
export class Subject implements GroupKind {
  readonly group: string;
  readonly kind: string;
  readonly #object: unknown;
  #conditions: ReadCondition[] | undefined;

  constructor(object: unknown) {
    this.#object = object;
    this.group = parseApiVersion(this.text('apiVersion')).group;
    this.kind = this.text('kind');
  }

  value(path: string): unknown {
    return valueAt(this.#object, path.split('.'));
  }

  text(path: string, fallback = ''): string {
    const value = this.value(path);
    return typeof value === 'string' ? value : fallback;
  }

  count(path: string, fallback = 0n): bigint {
    return integerOf(this.value(path)) ?? fallback;
  }

  strictText(path: string): string {
    const value = this.#strict(path);
    if (value === undefined) return '';
    return typeof value === 'string' ? value : this.refuse(`${path} is not a string`);
  }

  strictInteger(path: string): bigint | undefined {
    const value = this.#strict(path);
    if (value === undefined) return undefined;
    return integerOf(value) ?? this.refuse(`${path} is not an integer`);
  }

  strictList(path: string): readonly unknown[] {
    const value = this.#strict(path);
    if (value === undefined) return [];
    return Array.isArray(value) ? value : this.refuse(`${path} is not a list`);
  }

  /** Strict, except that null counts as absent. */
  get conditions(): readonly ReadCondition[] {
    const path = 'status.conditions';
    this.#conditions ??= (this.#strict(path) === null ? [] : this.strictList(path)).map(
      (item, index) => this.#condition(item ?? {}, `${path}[${index}]`),
    );
    return this.#conditions;
  }

  /** The first condition of this type that has this status. */
  condition(type: string, status = 'True'): ReadCondition | undefined {
    return this.conditions.find((item) => item.type === type && item.status === status);
  }

  refuse(cause: string): never {
    const key = { namespace: this.text('metadata.namespace'), name: this.text('metadata.name') };
    const name = `${formatGroupKind(this)} ${formatKey(key)}`.trim() || 'an object';
    throw new KubeloopError(`cannot compute the status of ${name}: ${cause}`);
  }

  #strict(path: string): unknown {
    let value = this.#object;
    let parent = 'it';
    for (const step of path.split('.')) {
      if (value === undefined || value === null) return undefined;
      if (!isRecord(value)) this.refuse(`${parent} is not a mapping`);
      value = field(value, step);
      parent = step;
    }
    return value;
  }

  #condition(item: unknown, path: string): ReadCondition {
    if (!isRecord(item)) this.refuse(`${path} is not a mapping`);
    const text = (name: string): string => {
      const value = item[name] ?? '';
      return typeof value === 'string' ? value : this.refuse(`${path}.${name} is not a string`);
    };
    return {
      type: text('type'),
      status: text('status'),
      reason: text('reason'),
      message: text('message'),
      observedGeneration: integerOf(item.observedGeneration),
    };
  }
}
