import { Event } from '../../../api/core/v1.js';
import { isForbidden } from '../../../index.js';
import { isConditionTrue, type StatusRule } from '../../../status.js';
import { keyOf, messageOf } from '../../shared.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import { managed } from '../api/names.js';
import { judgeCopy, noneIfNotInstalled } from '../reads.js';
import { byText } from '../rules/json.js';
import { rolloutCodes } from '../rules/status.js';
import type { FederatedType } from '../rules/type-config.js';
import type { Host, MemberAccess } from './host.js';
import { readReportedHealth } from './pulled-reads.js';

/** One object in one cluster. */
interface CopyStatus {
  /** The propagation code, if there is one. */
  readonly code?: string;
  /** The status by `computeStatus`, or `NotFound` or `Unknown`. */
  readonly health: string;
  readonly reason?: string;
}

interface ObjectStatus {
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  /** `True`, the reason why not, or `Pending` while the controller has not seen the last change. */
  readonly propagation: string;
  readonly clusters: Readonly<Record<string, CopyStatus>>;
}

/** One member's copies by key, or why they could not be listed. */
type Copies = Map<string, CopyStatus> | Error;

export interface StatusReport {
  /** The names of all members, and any others that an object's status has. */
  readonly clusters: readonly string[];
  /** Ordered by namespace and kind. */
  readonly objects: readonly ObjectStatus[];
}

interface StatusQuery {
  readonly namespace?: string;
  readonly name?: string;
  readonly rules?: readonly StatusRule[];
}

/** Reads the federated objects of these types from the host, and their copies from the members. */
export async function readStatus(
  host: Host,
  types: readonly FederatedType[],
  query: StatusQuery,
): Promise<StatusReport> {
  // A tenant may not list the members, and learns their names from its objects.
  const members = await host.members().catch((error: unknown) => {
    if (isForbidden(error)) return undefined;
    throw error;
  });
  const refusals: unknown[] = [];
  const found = await Promise.all(
    types.map((type) =>
      readType(host, type, members, query).catch((error: unknown) => {
        if (!isForbidden(error)) throw error;
        refusals.push(error);
        return [];
      }),
    ),
  );
  if (refusals.length > 0 && refusals.length === types.length) throw refusals[0];
  for (const error of refusals) host.progress.warning(messageOf(error));
  const objects = found
    .flat()
    .sort((a, b) => byText(a.namespace ?? '', b.namespace ?? '') || byText(a.kind, b.kind));
  const names = [
    ...(members ?? []).map((member) => member.name),
    ...objects.flatMap(({ clusters }) => Object.keys(clusters)),
  ];
  return { clusters: [...new Set(names)].sort(byText), objects };
}

async function readType(
  host: Host,
  { federated, target }: FederatedType,
  access: readonly MemberAccess[] | undefined,
  { namespace, name, rules }: StatusQuery,
): Promise<ObjectStatus[]> {
  const members = access ?? [];
  const fields = name === undefined ? undefined : { 'metadata.name': name };
  const objects = await host.client
    .list(federated, { namespace, fields })
    .catch(noneIfNotInstalled);
  if (!objects?.length) return [];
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
  const [warnings, ...copies] = await Promise.all([
    readWarnings(host, federated.kind, namespace),
    ...members.map((member) => listCopies(member).catch((error: Error) => error)),
  ]);
  const copiesIn = new Map(members.map((member, index) => [member.name, copies[index]!]));
  return objects.map((object) => {
    const { namespace, name, uid } = object.metadata;
    const key = keyOf(isNamespaceKind(target) ? { name } : object.metadata);
    // A tenant cannot ask the members, and has the controller's verdict on all the copies together.
    const isHealthy = propagationOf(object) === 'True' && isConditionTrue(object, 'Healthy');
    const entries = (object.status?.clusters ?? []).map(({ name: cluster, status: code }) => {
      const copy = !access
        ? { health: isHealthy && !code ? 'Current' : 'Unknown', reason: undefined }
        : healthOf(copiesIn.get(cluster) ?? new Error('it is no member'), key);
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

function healthOf(copies: Copies, key: string): CopyStatus {
  if (copies instanceof Error) return { health: 'Unknown', reason: copies.message };
  return copies.get(key) ?? { health: 'NotFound' };
}

function propagationOf({ metadata, status }: FederatedObject): string {
  if (metadata.deletionTimestamp) return 'Deleting';
  const condition = status?.conditions?.find(({ type }) => type === 'Propagation');
  if (!condition || status?.observedGeneration !== metadata.generation) return 'Pending';
  return condition.reason || condition.status;
}
