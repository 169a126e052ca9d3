import { isConflict, isNotFound, type UnknownObject } from '../../../index.js';
import { kubeloopAnnotations, managedLabel } from '../api/names.js';
import type { AdoptionBlocker } from '../rules/adoption.js';
import { decide, isAsInherited, type Intent } from '../rules/decide.js';
import { endedJob, type JobState } from '../rules/jobs.js';
import type { BuiltCopy, ObjectBuilder } from '../rules/object-builder.js';
import { codes } from '../rules/status.js';
import { hasReceived, unknownVersion, versionOf } from '../rules/versions.js';
import type { MemberState } from './host-state.js';
import { maxAttempts, type MemberObject } from './member-object.js';
import { countRepair, mustDelayRepair } from './repair-pacer.js';
import type { MemberResult, SyncRun } from './sync-member.js';

/** An object without the managed label is not watched. */
const adoptionRecheckMs = 60_000;

/** Why a member must not get a change yet. */
export type RolloutHold = Pick<Required<MemberResult>, 'code' | 'message'>;

interface CopyWrite {
  readonly run: Pick<SyncRun, 'ctx' | 'hostNamespaceUid' | 'inheritance' | 'jobs'> & {
    readonly setup: Pick<Intent, 'settings'>;
    readonly object: { readonly metadata: { readonly uid: string } };
  };
  readonly member: MemberState;
  readonly copy: MemberObject;
  readonly builder: ObjectBuilder;
  readonly hold: RolloutHold | undefined;
}

/**
 * Creates or updates a copy. Under a hold, only drift is repaired. The hub runs this for a pushed
 * member, and a pulled member's agent for its own.
 */
export async function writeCopy(write: CopyWrite): Promise<MemberResult> {
  const { run, member, copy, builder } = write;
  let live = await copy.cached();
  if (live) await run.inheritance.discover(member, live, copy, builder);
  // If an unmanaged object had the name last time, look for it before sending a create that would
  // fail.
  if (!live && isAdoptionBlocked(member.entry?.status)) live = await copy.live();
  for (let attempt = 1; ;) {
    try {
      return await writeOver(write, live);
    } catch (error) {
      if (run.inheritance.learnFrom(error, member.name, builder)) continue;
      const isStale = isConflict(error) || (live && isNotFound(error));
      if (!isStale || attempt++ >= maxAttempts) throw error;
    }
    live = await copy.live();
  }
}

async function writeOver(write: CopyWrite, live: UnknownObject | undefined): Promise<MemberResult> {
  const { run, member, copy, builder, hold } = write;
  const { ctx, setup, hostNamespaceUid, jobs } = run;
  const inherited = run.inheritance.notes.get(member.name);
  const intent = { builder, settings: setup.settings, hostNamespaceUid };
  const decision = decide(intent, member, live, inherited);
  if (decision.action === 'blocked') return blockedResult(decision.code, member, live!);
  const { action, built } = decision;
  // A member that already got the present change has drifted, if it needs a write.
  const isRepair = hasReceived(member.version, builder.extrasOf(member));

  if (action === 'create' || live!.metadata.deletionTimestamp) {
    const fate = action !== 'adopt' && jobs?.fateOf(member, built.object, isRepair);
    if (fate) return removedJobResult(write, built, fate);
    if (live) return terminatingResult(write, live, action === 'adopt');
  }
  if (action === 'none') return inSyncResult(write, built, live!, false);
  if (hold && !isRepair)
    return { ...hold, copy: live, version: action === 'update' ? unknownVersion : undefined };
  const pacerKey = `${run.object.metadata.uid} ${member.name}`;
  if (isRepair && mustDelayRepair(ctx, pacerKey))
    return { code: member.entry?.status, version: member.version, copy: live };
  if (action === 'adopt' && !builder.overwrites) {
    const fields = await copy.overwrittenBy(built, live!);
    if (fields.length > 0) return differingResult(write, live!, fields);
  }

  const mayBeInSync = action === 'update' && isRepair && isAsInherited(inherited, live!);
  if (mayBeInSync && (await copy.isStillInSync(built, live!)))
    return inSyncResult(write, built, live!, false);

  const isFirstApply = live && inherited && !inherited.isApplied;
  const earlier = isFirstApply
    ? run.inheritance.earlierBuilder?.build(member, live, inherited)
    : undefined;
  const over = isFirstApply ? await copy.handOver(live, earlier?.object) : live;
  const stored = await copy.apply(built, over, Boolean(isFirstApply));
  if (isRepair && copy.done.length > 0) countRepair(ctx, pacerKey);
  // A retained field that only the member has set is noted by one more apply.
  if (!live && builder.build(member, stored, inherited).retained.length > built.retained.length)
    ctx.requeueAfter(0);
  return { ...inSyncResult(write, built, stored, true), isAdopted: action === 'adopt' };
}

export function inSyncResult(
  { run, member, builder }: Omit<CopyWrite, 'copy'>,
  built: BuiltCopy,
  copy: UnknownObject,
  isApplied: boolean,
): MemberResult {
  const { object, withheld } = built;
  run.inheritance.inSync(member.name, copy, built, { builder, isApplied });
  run.jobs?.saw(member, object, copy);
  const version = versionOf(copy, builder.extrasOf(member));
  if (withheld.length === 0) return { version, copy };
  const message = `The template states ${listOf(withheld)}, which cluster "${member.name}" was not given before the upgrade; it is sent with the template's next edit`;
  return { version, copy, code: codes.withheld, message };
}

function removedJobResult(
  { member, builder }: CopyWrite,
  { object }: BuiltCopy,
  state: JobState,
): MemberResult {
  if (state === 'Complete' || state === 'Failed') {
    const status = member.entry?.remoteStatus;
    const ended = endedJob(object, state) as UnknownObject;
    const copy = Array.isArray(status?.conditions) ? { ...ended, status } : ended;
    return { copy, version: versionOf(copy, builder.extrasOf(member)) };
  }
  const message = `Job ${object.metadata.name} was removed from cluster "${member.name}" while it was not watched, and may have finished; to run it again, create it anew in the hub or change its Pod template`;
  return { code: codes.jobRemoved, message, version: member.version };
}

function terminatingResult(
  { run, member }: CopyWrite,
  live: UnknownObject,
  isUnmanaged: boolean,
): MemberResult {
  if (!isUnmanaged)
    return { code: codes.removing, copy: live, version: member.version ?? unknownVersion };
  run.ctx.requeueAfter(adoptionRecheckMs);
  return { code: codes.exists, message: `${existsIn(member, live)}, and is being deleted` };
}

function differingResult(
  { run, member }: CopyWrite,
  live: UnknownObject,
  fields: readonly string[],
): MemberResult {
  run.ctx.requeueAfter(adoptionRecheckMs);
  const message = `${existsIn(member, live)} with other values in ${listOf(fields)}; to overwrite them, label it ${managedLabel}=true, or annotate this object with ${kubeloopAnnotations.overwrite}=true`;
  return { code: codes.exists, message };
}

function blockedResult(
  code: AdoptionBlocker,
  member: MemberState,
  live: UnknownObject,
): MemberResult {
  const message =
    code === codes.exists
      ? `${existsIn(member, live)}, and adoptResources is Disabled; label it ${managedLabel}=true to hand it over`
      : `${existsIn(member, live)} with the label ${managedLabel}=false`;
  return { code, message };
}

function existsIn({ name }: MemberState, { kind, metadata }: UnknownObject): string {
  return `${kind} ${metadata.name} exists in cluster "${name}"`;
}

function listOf(fields: readonly string[]): string {
  const more = fields.length > 5 ? ` and ${fields.length - 5} more` : '';
  return fields.slice(0, 5).join(', ') + more;
}

function isAdoptionBlocked(code: string | undefined): boolean {
  return code === codes.exists || code === codes.optedOut;
}
