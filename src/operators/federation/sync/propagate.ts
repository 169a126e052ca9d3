import type { Context } from '../../../index.js';
import { isRecord } from '../../shared.js';
import { isNamespaceKind, type ClusterEntry, type FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import { PropagationError } from '../rules/errors.js';
import { inheritedCopies, withUnscaledIds } from '../rules/inherited.js';
import { placementFaultOf } from '../rules/placement.js';
import { placementsAfter, placementsBefore } from '../rules/records.js';
import type { Setup } from '../rules/setup.js';
import { codes, healthOf, nextStatus, reasonOf, type Health } from '../rules/status.js';
import { versionStatus } from '../rules/versions.js';
import { dropSpentConfirmations } from './confirmations.js';
import { judgeCopies } from './copy-health.js';
import { federatedSource } from './federated-source.js';
import { isUsable, readHostState } from './host-state.js';
import { Inheritance } from './inheritance.js';
import { JobRuns, type JobEndings } from './job-runs.js';
import { suspendOrders } from './pulled-members.js';
import { recorderOf, reportOutcomes, reportPlacement } from './report.js';
import { syncCopies } from './sync-copies.js';
import { type MemberSyncResult } from './sync-member.js';
import { writeNotes, writeVersions } from './version-record.js';

type Ctx = Context<FederatedObject>;

/** One sync of a federated object: the members, then the versions, then the status. */
export async function propagate(
  setup: Setup,
  object: FederatedObject,
  ctx: Ctx,
  endings: JobEndings | undefined,
): Promise<void> {
  const { type } = setup;
  const record = recorderOf(type, ctx);
  let hostState;
  try {
    hostState = await readHostState(setup, object, ctx);
  } catch (error) {
    if (!(error instanceof PropagationError)) throw error;
    if (await writeStatus(object, error.code, [], healthOf([]), ctx))
      record('Warning', error.code, error.message);
    return suspendOrders(setup, object.metadata, ctx);
  }
  const { members, limit, hostNamespace } = hostState;
  if (isNamespaceKind(type.target) && !hostNamespace) return;

  const { record: found, placements, hashes } = hostState;
  const receiving = members.filter(
    (it) => it.isPlaced && (isUsable(it) || it.version !== undefined),
  );
  const known = {
    placements,
    inherited: inheritedCopies(object, found.stored, hashes.templateVersion),
  };
  const before = { ...known, placements: placementsBefore(placements, found.stored, receiving) };
  // An earlier program's record implies its inherited copies only while it has its own hashes.
  const isImplied = !found.stored?.metadata.annotations?.[kubeloopAnnotations.placedOn];
  const isEdited = found.stored?.status?.templateVersion !== hashes.templateVersion;
  const mustWrite = isImplied && isEdited && known.inherited.size > 0;
  const stored = await writeNotes(ctx, type, object, found, mustWrite ? undefined : known, before);
  const inheritance = new Inheritance(withUnscaledIds(known.inherited, object.spec?.template), ctx);
  const jobs = endings && new JobRuns(object, ctx, endings);

  const source = federatedSource(setup, object, limit, ctx);
  const hostNamespaceUid = hostNamespace?.metadata.uid;
  const run = { setup, object, source, ctx, hostNamespaceUid, inheritance, jobs };
  const outcomes = await syncCopies(run, hostState);
  reportOutcomes(type, object, outcomes, ctx);

  const versions = new Map(
    outcomes.flatMap(({ member, version }) =>
      version === undefined ? [] : [[member.name, version]],
    ),
  );
  const entries = outcomes.flatMap((outcome) => entryOf(setup, outcome));
  const fault = placementFaultOf(object, limit, members);
  reportPlacement(type, object, fault, ctx);
  for (const name of fault?.unknown ?? []) entries.push({ name, status: codes.notFound });
  const reason = limit === 'nowhere' ? codes.notFederated : (reasonOf(entries) ?? fault?.reason);
  const health = await judgeCopies(setup, outcomes, ctx);
  try {
    await writeVersions(ctx, type, stored, versionStatus(hashes, versions));
    const inherited = inheritance.notes;
    const after = { placements: placementsAfter(before.placements, outcomes), inherited };
    for (const name of inherited.keys()) if (!after.placements.has(name)) inherited.delete(name);
    await writeNotes(ctx, type, object, { ...found, stored }, before, after);
    await dropSpentConfirmations(run, outcomes);
  } finally {
    await writeStatus(object, reason, entries, health, ctx);
  }
}

function entryOf({ collects }: Setup, { member, code, copy }: MemberSyncResult): ClusterEntry[] {
  if (!member.isPlaced && !code) return [];
  // A copy that this run could not read keeps the remote status that was last collected.
  const isUnread =
    member.state === 'connecting' || member.pausedBy || (isUsable(member) && code && !copy);
  const remote = isUnread ? member.entry?.remoteStatus : copy?.status;
  const remoteStatus = collects === 'raw' && isRecord(remote) ? remote : undefined;
  return [{ name: member.name, status: code, remoteStatus }];
}

/** Returns whether the status changed. */
export async function writeStatus(
  object: FederatedObject,
  reason: string | undefined,
  entries: readonly ClusterEntry[],
  health: Health | undefined,
  ctx: Ctx,
): Promise<boolean> {
  const status = nextStatus(object, reason, entries, new Date(), health);
  if (!status) return false;
  const clusters = status.clusters.length > 0 ? status.clusters : null;
  await ctx.status({ ...status, clusters }, { conditions: 'replace' });
  return true;
}
