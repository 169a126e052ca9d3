import { randomBytes } from 'node:crypto';
import { Lease } from '../../api/coordination/v1.js';
import type { Client } from '../../client/types.js';
import type { ObjectOf } from '../../objects/resource.js';
import { microTime } from './locks.js';
import type { LeaseSettings } from './settings.js';
import type { Peer } from './shard-plan.js';

const groupLabel = 'kubeloop.dev/shard-group';
const unitAnnotation = 'kubeloop.dev/shard-by';
const viewAnnotation = 'kubeloop.dev/shard-members';

export interface PeerLease extends Peer {
  readonly name: string;
  readonly version: string;
  readonly duration: number;
  /** It divides the work in a way that this replica does not know, so it may be running anything. */
  readonly incompatible: boolean;
}

/** The Leases of one operator's replicas. */
export class ShardLeases {
  readonly #client: Client;
  readonly #settings: LeaseSettings;
  readonly #group: string;
  readonly #by: string;
  /** Random, so that two processes never share a Lease, even if they share an identity. */
  readonly #name: string;
  #own: ObjectOf<typeof Lease> | undefined;
  #written = false;

  constructor(client: Client, group: string, by: string, settings: LeaseSettings) {
    this.#client = client;
    this.#settings = settings;
    this.#group = group;
    this.#by = by;
    this.#name = `${group}-shard-${randomBytes(6).toString('hex')}`;
  }

  /** The other replicas' Leases as of one moment, and whether this one's was there. */
  async list(signal: AbortSignal): Promise<{ present: boolean; peers: PeerLease[] }> {
    const { namespace } = this.#settings;
    const labels = { [groupLabel]: this.#group };
    const leases = await this.#client.list(Lease, { namespace, labels, signal });
    signal.throwIfAborted();
    this.#own = leases.find(({ metadata }) => metadata.name === this.#name);
    const peers = leases.filter((lease) => lease !== this.#own).map((lease) => this.#peer(lease));
    return { present: this.#own !== undefined, peers };
  }

  /** Renews the Lease with this view. Fails if it changed after the last list. */
  async publish(view: readonly string[], signal: AbortSignal): Promise<void> {
    const { namespace, identity, leaseDurationSeconds } = this.#settings;
    const own = this.#own;
    const now = microTime();
    const lease = {
      metadata: {
        ...own?.metadata,
        namespace,
        name: this.#name,
        labels: { ...own?.metadata.labels, [groupLabel]: this.#group },
        annotations: {
          ...own?.metadata.annotations,
          [unitAnnotation]: this.#by,
          [viewAnnotation]: JSON.stringify(view),
        },
      },
      spec: {
        holderIdentity: identity,
        leaseDurationSeconds,
        acquireTime: own?.spec?.acquireTime ?? now,
        renewTime: now,
      },
    };
    this.#written = true;
    await this.#client[own ? 'update' : 'create'](Lease, lease, { signal });
  }

  /** Deletes an expired Lease. Fails with a conflict if it was renewed after it was listed. */
  async deleteExpired({ name, version }: PeerLease, signal: AbortSignal): Promise<void> {
    const key = { namespace: this.#settings.namespace, name };
    await this.#client.delete(Lease, key, { preconditions: { resourceVersion: version }, signal });
  }

  async deleteOwn(signal: AbortSignal): Promise<void> {
    const key = { namespace: this.#settings.namespace, name: this.#name };
    if (this.#written) await this.#client.delete(Lease, key, { signal });
  }

  #peer({ metadata, spec }: ObjectOf<typeof Lease>): PeerLease {
    const { name, resourceVersion: version, annotations = {} } = metadata;
    const identity = spec?.holderIdentity || name;
    const duration = 1000 * (spec?.leaseDurationSeconds ?? this.#settings.leaseDurationSeconds);
    const view =
      annotations[unitAnnotation] === this.#by ? parseView(annotations[viewAnnotation]) : undefined;
    // A view of itself alone claims every unit.
    return { name, version, identity, duration, view: view ?? [identity], incompatible: !view };
  }
}

function parseView(text = ''): string[] | undefined {
  try {
    const view: unknown = JSON.parse(text);
    return Array.isArray(view) && view.every((item) => typeof item === 'string') ? view : undefined;
  } catch {
    return undefined;
  }
}
