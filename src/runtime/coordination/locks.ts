import { Lease } from '../../api/coordination/v1.js';
import { ConfigMap, Endpoints } from '../../api/core/v1.js';
import type { Client } from '../../client/types.js';
import { isRecord } from '../../objects/json.js';
import type { Resource } from '../../objects/resource.js';
import type { Draft, KubernetesObject, ObjectKey } from '../../objects/types.js';

/** Who holds a lock. The times are only compared with themselves, never with a clock. */
export interface LockRecord {
  /** Empty when the lock is free. */
  readonly holderIdentity: string;
  readonly leaseDurationSeconds?: number;
  readonly acquireTime?: string;
  readonly renewTime?: string;
  readonly leaseTransitions: number;
}

/** An object that stores a record. */
export interface Lock {
  /** The object as it was last read or written. */
  readonly object: KubernetesObject | undefined;
  /** The record in `object`. */
  readonly record: LockRecord | undefined;
  read(signal: AbortSignal): Promise<void>;
  /** Fails if the object is no longer as it was last seen. */
  write(record: LockRecord, signal: AbortSignal): Promise<void>;
  /** The present time, as this kind of lock stores it. */
  now(): string;
}

interface Format<T extends KubernetesObject> {
  readonly kind: Resource<T>;
  decode(object: T): LockRecord;
  encode(record: LockRecord, object: Draft<T>): Draft<T>;
  now(this: void): string;
}

/** The server refuses a Lease's time unless it has exactly six fraction digits. */
export function microTime(): string {
  return new Date().toISOString().replace('Z', '000Z');
}

export function leaseLock(client: Client, key: ObjectKey): Lock {
  return lockOn(client, key, {
    kind: Lease,
    decode: ({ spec }) => recordOf(spec ?? {}, spec?.leaseTransitions),
    encode: (record, lease) => ({ ...lease, spec: { ...lease.spec, ...record } }),
    now: microTime,
  });
}

export const legacyKinds = { ConfigMap, Endpoints };
const annotation = 'control-plane.alpha.kubernetes.io/leader';

/** The lock of programs that were built before client-go moved to Leases. */
export function annotationLock(client: Client, kind: Resource, key: ObjectKey): Lock {
  return lockOn(client, key, {
    kind,
    decode({ metadata }) {
      const text = metadata.annotations?.[annotation] || '{}';
      try {
        const stored: unknown = JSON.parse(text);
        if (isRecord(stored)) return recordOf(stored, stored.leaderTransitions);
      } catch {
        // Handled with other values that are no record.
      }
      // It counts as held for as long as someone keeps changing it.
      return { holderIdentity: '(unreadable)', renewTime: text, leaseTransitions: 0 };
    },
    encode({ leaseTransitions, ...rest }, object) {
      const text = JSON.stringify({ ...rest, leaderTransitions: leaseTransitions });
      const annotations = { ...object.metadata.annotations, [annotation]: text };
      return { ...object, metadata: { ...object.metadata, annotations } };
    },
    now: () => new Date().toISOString().replace(/\.\d+/, ''),
  });
}

function lockOn<T extends KubernetesObject>(
  client: Client,
  key: ObjectKey,
  format: Format<T>,
): Lock {
  let object: T | undefined;
  return {
    get object() {
      return object;
    },
    get record() {
      return object && format.decode(object);
    },
    async read(signal) {
      object = await client.get(format.kind, key, { signal });
    },
    async write(record, signal) {
      const next = format.encode(record, (object ?? { metadata: key }) as Draft<T>);
      object = await client[object ? 'update' : 'create'](format.kind, next, { signal });
    },
    now: format.now,
  };
}

function recordOf(stored: Partial<Record<keyof LockRecord, unknown>>, count: unknown): LockRecord {
  const text = (value: unknown) => (typeof value === 'string' ? value : undefined);
  const number = (value: unknown) => (typeof value === 'number' ? value : undefined);
  return {
    holderIdentity: text(stored.holderIdentity) ?? '',
    leaseDurationSeconds: number(stored.leaseDurationSeconds),
    acquireTime: text(stored.acquireTime),
    renewTime: text(stored.renewTime),
    leaseTransitions: number(count) ?? 0,
  };
}
