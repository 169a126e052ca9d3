import type { Client, GroupKind, KubernetesObject } from '../../../index.js';
import { KubeFedCluster } from '../api/core.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import type { Settings } from '../rules/config.js';
import type { Member, NamespaceLimit } from '../rules/placement.js';
import { recordedPlacements } from '../rules/records.js';
import { causesOf, holdsData, memberOf, type WideCause } from '../rules/removal.js';
import { codes } from '../rules/status.js';
import type { FederatedType } from '../rules/type-config.js';
import { countDue } from '../sync/removal-count.js';
import { whyContentsKeep } from '../sync/owned-data.js';
import { readRecord } from '../sync/version-record.js';
import type { Host } from './host.js';

/** A federated object that has not been applied, with the placement that it would have. */
export interface ProposedPlacement {
  readonly type: FederatedType;
  readonly object: FederatedObject;
  readonly limit: NamespaceLimit;
  readonly placed: ReadonlySet<string>;
  readonly hostNamespaceUid: string | undefined;
}

export type RemovalAction = 'delete' | 'unlabel' | 'keep' | 'hold';

/** A copy in a member that the host can call. Only its agent can look into a pulled member. */
export interface FoundCopy {
  readonly client: Client;
  readonly copy: KubernetesObject;
}

export async function isHeldForContents(
  kind: GroupKind,
  member: string,
  found: FoundCopy | undefined,
): Promise<boolean> {
  if (!found) return holdsData(kind);
  return (await whyContentsKeep(found.client, found.copy, member))?.code === codes.held;
}

/** Foretells what the controller would do with a managed copy in a member that is not placed. */
export class RemovalForecast {
  readonly #host: Host;
  readonly #settings: Settings;
  readonly #maxRemovals: number;
  readonly #counts = new Map<string, Promise<number>>();

  constructor(host: Host, settings: Settings, maxRemovals: number) {
    this.#host = host;
    this.#settings = settings;
    this.#maxRemovals = maxRemovals;
  }

  async of(
    proposal: ProposedPlacement,
    name: string,
    found: FoundCopy | undefined,
  ): Promise<RemovalAction> {
    const { type, object, limit, placed } = proposal;
    const { client: host, namespace } = this.#host;
    const current = await host.get(type.federated, object.metadata);
    if (!current || limit === 'nowhere') return 'keep';
    const clusters = await host.list(KubeFedCluster, { namespace });
    const { stored } = await readRecord(host, type, current);
    const registrations = clusters.map(({ metadata }) => metadata);
    const recorded = recordedPlacements(current, stored, registrations);
    const leaving = clusters
      .filter(({ metadata }) => recorded.get(metadata.name) === metadata.uid)
      .filter(({ metadata }) => !placed.has(metadata.name))
      .map(memberOf);
    const member = leaving.find((it) => it.name === name);
    if (!member) return 'keep';
    if (found && found.copy.metadata.uid === proposal.hostNamespaceUid) return 'unlabel';
    if (await isHeldForContents(type.target, name, found)) return 'hold';

    // A Namespace goes after its contents, so it waits if they are held.
    const wider = isNamespaceKind(type.target) ? object : limit;
    // A selector that only the file has is an edit of this one object.
    const causes = [
      ...causesOf(current, 'anywhere', member),
      ...causesOf({ ...object, spec: { placement: { clusters: [{ name }] } } }, wider, member),
    ];
    const members = clusters.map(memberOf);
    const sizes = causes.map((cause) => this.#count(cause, member, members, wider));
    const isLarge =
      current.status?.clusters?.some((it) => it.name === name && it.status === codes.massHeld) ||
      Math.max(leaving.length, ...(await Promise.all(sizes))) > this.#maxRemovals;
    return isLarge ? 'hold' : 'delete';
  }

  #count(
    cause: WideCause,
    member: Member,
    members: readonly Member[],
    limit: NamespaceLimit,
  ): Promise<number> {
    const { client, namespace } = this.#host;
    const scope = { namespace, settings: this.#settings };
    const change =
      cause === 'namespace' && typeof limit === 'object' ? { limit, members } : { member };
    const key = change.limit ? `namespace ${change.limit.metadata.name}` : `member ${member.name}`;
    if (!this.#counts.has(key)) this.#counts.set(key, countDue(client, scope, change));
    return this.#counts.get(key)!;
  }
}
