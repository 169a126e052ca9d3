import { Event } from '../../../api/core/v1.js';
import { isForbidden, type GroupKind } from '../../../index.js';
import { isConditionTrue, type StatusRule } from '../../../status.js';
import { keyOf, messageOf } from '../../shared.js';
import { PolicyBinding } from '../api/binding.js';
import { isNamespaceKind, isSameKind, type FederatedObject } from '../api/federated.js';
import { managed } from '../api/names.js';
import { conditionOf, sortedOnce } from '../binding/record.js';
import { judgeCopy, noneIfNotInstalled } from '../reads.js';
import { byText } from '../rules/json.js';
import { rolloutCodes } from '../rules/status.js';
import type { FederatedType } from '../rules/type-config.js';
import { neededReason } from '../schedule/past.js';
import { noneIfForbidden, readBound, type BoundTemplate, type Query, type Types } from './bound.js';
import type { Host, MemberAccess } from './host.js';
import { readReportedHealth } from './pulled-reads.js';

/** One object in one cluster. */
interface CopyStatus {
  /** The propagation code, if there is one. */
  readonly code?: string;
  /** The status by `computeStatus`, or `NotFound` or `Unknown`. */
  readonly health: string;
  readonly reason?: string;
  /** The rest is for an object that a policy places. */
  readonly replicas?: number;
  readonly readyReplicas?: number;
  /** Why the member holds a copy, or is being left. */
  readonly placement?: string;
}

export interface ObjectStatus {
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  /** `True`, the reason why not, or `Pending` while the controller has not seen the last change. */
  readonly propagation: string;
  readonly clusters: Readonly<Record<string, CopyStatus>>;
  /** The rest is for an object that a policy places, such as `PropagationPolicy web`. */
  readonly policy?: string;
  /** What is amiss with the object as a whole. */
  readonly message?: string;
  /** By member, why it gets no copy. */
  readonly notChosen?: Readonly<Record<string, string>>;
}

/** One member's copies by key, or why they could not be listed. */
type Copies = Map<string, CopyStatus> | Error;

export interface StatusReport {
  /** The names of all members, and any others that an object's status has. */
  readonly clusters: readonly string[];
  /** Ordered by namespace and kind. */
  readonly objects: readonly ObjectStatus[];
}

interface StatusQuery extends Query {
  readonly rules?: readonly StatusRule[];
  /** No type was named, so the bindings of kinds that the hub has lost are listed too. */
  readonly isOfAnyKind?: boolean;
}

/** Reads the federated objects and the bindings from the host, and their copies from the members. */
export async function readStatus(
  host: Host,
  types: Types,
  query: StatusQuery,
): Promise<StatusReport> {
  // A tenant may not list the members, and learns their names from its objects.
  const members = await host.members().catch(noneIfForbidden);
  const reads = [
    ...types.federated.map((type) => readType(host, type, members, query)),
    ...(types.plain.length > 0 ? [readPlain(host, types.plain, members, query)] : []),
  ];
  const refusals: unknown[] = [];
  const found = await Promise.all(
    reads.map((read) =>
      read.catch((error: unknown) => {
        if (!isForbidden(error)) throw error;
        refusals.push(error);
        return [];
      }),
    ),
  );
  if (refusals.length > 0 && refusals.length === reads.length) throw refusals[0];
  for (const error of refusals) host.progress.warning(messageOf(error));
  // No policy takes the copies of a federated object.
  const taken = new Set(found.slice(0, types.federated.length).flat().map(idOf));
  const objects = found
    .flat()
    .filter((it) => !it.notChosen || !taken.has(idOf(it)))
    .sort((a, b) => byText(a.namespace ?? '', b.namespace ?? '') || byText(a.kind, b.kind));
  const names = [
    ...(members ?? []).map((member) => member.name),
    ...objects.flatMap(({ clusters }) => Object.keys(clusters)),
  ];
  return { clusters: [...new Set(names)].sort(byText), objects };
}

function idOf({ kind, namespace, name }: ObjectStatus): string {
  return `${kind} ${keyOf({ namespace: kind === 'Namespace' ? name : namespace, name })}`;
}

/** The health of a kind's copies, by member. */
async function readCopies(
  host: Host,
  members: readonly MemberAccess[],
  target: FederatedType['target'],
  { namespace, name, rules }: StatusQuery,
): Promise<Map<string, Copies>> {
  const fields = name === undefined ? undefined : { 'metadata.name': name };
  const listCopies = async (member: MemberAccess): Promise<Copies> => {
    if (member.workNamespace) return readReportedHealth(host, member, target, { namespace, rules });
    const client = await member.client();
    const copies: [string, CopyStatus][] = [];
    for (const copy of await client.list(target, { namespace, fields, labels: managed })) {
      const health = await judgeCopy(client, target, copy, { rules }).then(
        ({ status, message }) => ({
          health: status,
          reason: status === 'Current' ? undefined : message,
        }),
        (error: unknown) => ({ health: 'Unknown', reason: messageOf(error) }),
      );
      copies.push([keyOf(copy.metadata), health]);
    }
    return new Map(copies);
  };
  const lists = members.map(
    async (member) => [member.name, await listCopies(member).catch((it: Error) => it)] as const,
  );
  return new Map(await Promise.all(lists));
}

async function readPlain(
  host: Host,
  kinds: Types['plain'],
  members: readonly MemberAccess[] | undefined,
  query: StatusQuery,
): Promise<ObjectStatus[]> {
  const { namespace, isOfAnyKind } = query;
  const bindings = isOfAnyKind ? await host.client.list(PolicyBinding, { namespace }) : undefined;
  const found = await readBound(host, kinds, query, bindings);
  const rows = [...new Set(found.map(({ kind }) => kind))].map(async (kind) => {
    const copiesIn = members && (await readCopies(host, members, kind, query));
    return found.filter((it) => it.kind === kind).map((it) => statusOfBound(it, copiesIn));
  });
  const unserved = (bindings ?? []).flatMap((binding) => {
    const {
      metadata,
      spec: { resource: kind },
    } = binding;
    const propagation = conditionOf(binding, 'Scheduled')?.reason;
    if (propagation !== 'KindNotServed' || kinds.some((it) => isSameKind(it, kind))) return [];
    const home = metadata.namespace === host.namespace ? undefined : metadata.namespace;
    const key = { namespace: home, name: kind.name };
    return statusOfBound({ kind, key, binding, propagation }, undefined);
  });
  return [...(await Promise.all(rows)).flat(), ...unserved];
}

function statusOfBound(
  {
    kind,
    key,
    policy,
    binding,
    propagation,
  }: Omit<BoundTemplate, 'kind'> & { readonly kind: GroupKind },
  copiesIn: ReadonlyMap<string, Copies> | undefined,
): ObjectStatus {
  const { spec, status } = binding ?? {};
  const scheduled = new Map(spec?.schedule.clusters.map((it) => [it.name, it]));
  const entries = new Map(status?.clusters?.map((it) => [it.name, it]));
  const needed = spec?.neededIn ?? [];
  const clusters = sortedOnce([...scheduled.keys(), ...entries.keys(), ...needed]).map((name) => {
    const { status: code, message, health, readyReplicas } = entries.get(name) ?? {};
    const { replicas, reason, leaving } = scheduled.get(name) ?? {};
    // A tenant cannot ask the members, and has the controller's verdict on each copy.
    const copy = copiesIn
      ? healthOf(copiesIn, name, keyOf(key))
      : { health: (propagation !== 'Pending' && health) || 'Unknown', reason: undefined };
    const why = reason ?? (needed.includes(name) ? neededReason : undefined);
    const shown: CopyStatus = {
      code,
      health: copy.health,
      reason: message ?? copy.reason,
      replicas,
      readyReplicas: readyReplicas ?? (replicas !== undefined && health ? 0 : undefined),
      placement: leaving ? `Leaving: ${why}` : why,
    };
    return [name, shown] as const;
  });
  const notChosen = (status?.notChosen ?? []).flatMap(({ reason, clusters: names }) =>
    names.filter((it) => !needed.includes(it)).map((it) => [it, reason] as const),
  );
  const claim = spec ? spec.policy : policy && { kind: policy.kind, name: policy.metadata.name };
  return {
    kind: kind.kind,
    ...key,
    propagation,
    policy: claim && `${claim.kind} ${claim.name}`,
    message: binding
      ? conditionOf(binding, 'Scheduled')?.message
      : 'It has no PolicyBinding yet; if that lasts, check that the operator runs with --policies',
    clusters: Object.fromEntries(clusters),
    notChosen: Object.fromEntries(notChosen),
  };
}

async function readType(
  host: Host,
  { federated, target }: FederatedType,
  access: readonly MemberAccess[] | undefined,
  query: StatusQuery,
): Promise<ObjectStatus[]> {
  const { namespace, name } = query;
  const fields = name === undefined ? undefined : { 'metadata.name': name };
  const objects = await host.client
    .list(federated, { namespace, fields })
    .catch(noneIfNotInstalled);
  if (!objects?.length) return [];
  const [warnings, copiesIn] = await Promise.all([
    readWarnings(host, federated.kind, namespace),
    readCopies(host, access ?? [], target, query),
  ]);
  return objects.map((object) => {
    const { namespace, name, uid } = object.metadata;
    const key = keyOf(isNamespaceKind(target) ? { name } : object.metadata);
    // A tenant cannot ask the members, and has the controller's verdict on all the copies together.
    const isHealthy = propagationOf(object) === 'True' && isConditionTrue(object, 'Healthy');
    const entries = (object.status?.clusters ?? []).map(({ name: cluster, status: code }) => {
      const copy = !access
        ? { health: isHealthy && !code ? 'Current' : 'Unknown', reason: undefined }
        : healthOf(copiesIn, cluster, key);
      // What holds a member in a rollout is about another member, so it is found by its reason.
      const explains = ({ reason, message = '' }: Event): boolean =>
        rolloutCodes.includes(code ?? '') ? reason === code : message.includes(`"${cluster}"`);
      const warning = code && warnings.get(uid)?.findLast(explains)?.message;
      return [cluster, { code, health: copy.health, reason: warning || copy.reason }] as const;
    });
    const clusters = Object.fromEntries(entries);
    return { kind: target.kind, namespace, name, propagation: propagationOf(object), clusters };
  });
}

/**
 * The Warning Events by the object's UID, the latest last. A status holds only a
 * failure's code.
 */
async function readWarnings(host: Host, kind: string, namespace: string | undefined) {
  const fields = { type: 'Warning', 'involvedObject.kind': kind };
  const events = await host.client.list(Event, { namespace, fields }).catch(() => []);
  const byUid = new Map<string | undefined, Event[]>();
  for (const event of events.toSorted((a, b) =>
    byText(a.lastTimestamp ?? '', b.lastTimestamp ?? ''),
  )) {
    const { uid } = event.involvedObject;
    if (!byUid.get(uid)?.push(event)) byUid.set(uid, [event]);
  }
  return byUid;
}

function healthOf(copiesIn: ReadonlyMap<string, Copies>, member: string, key: string): CopyStatus {
  const copies = copiesIn.get(member) ?? new Error('it is no member');
  if (copies instanceof Error) return { health: 'Unknown', reason: copies.message };
  return copies.get(key) ?? { health: 'NotFound' };
}

function propagationOf({ metadata, status }: FederatedObject): string {
  if (metadata.deletionTimestamp) return 'Deleting';
  const condition = status?.conditions?.find(({ type }) => type === 'Propagation');
  if (!condition || status?.observedGeneration !== metadata.generation) return 'Pending';
  return condition.reason || condition.status;
}
