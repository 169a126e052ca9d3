import { randomBytes } from 'node:crypto';
import { Lease } from '../../api/coordination/v1.js';
import type { Client } from '../../client/types.js';
import { isRecord } from '../../objects/json.js';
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

  /** Renews the Lease with this claim. Fails if it changed after the last list. */
  async publish(claim: Claim, signal: AbortSignal): Promise<void> {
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
          [viewAnnotation]: formatClaim(claim),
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
    const claim =
      annotations[unitAnnotation] === this.#by
        ? parseClaim(annotations[viewAnnotation])
        : undefined;
    // A view of itself alone claims every unit.
    const { view = [identity], held = [] } = claim ?? {};
    return { name, version, identity, duration, view, held, incompatible: !claim };
  }
}

type Claim = Pick<Peer, 'view' | 'held'>;

/**
 * Held keys go into the same annotation as the view. A replica that does not know of them then cannot
 * read the view either, and waits, where it would otherwise run those keys a second time.
 */
function formatClaim({ view, held }: Claim): string {
  return JSON.stringify(held.length > 0 ? { view, held } : view);
}

function parseClaim(text = ''): Claim | undefined {
  const isTexts = (value: unknown): value is string[] =>
    Array.isArray(value) && value.every((item) => typeof item === 'string');
  try {
    const parsed: unknown = JSON.parse(text);
    const { view, held } = isRecord(parsed) ? parsed : { view: parsed, held: [] };
    return isTexts(view) && isTexts(held) ? { view, held } : undefined;
  } catch {
    return undefined;
  }
}
