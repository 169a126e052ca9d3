import {
  ApiError,
  isConflict,
  isNotFound,
  type KubernetesObject,
  type UnknownObject,
} from '../../../index.js';
import { kubeloopAnnotations, managedLabel } from '../api/names.js';
import type { AdoptionBlocker } from '../rules/adoption.js';
import { decide } from '../rules/decide.js';
import { PropagationError } from '../rules/errors.js';
import { hashOf } from '../rules/hashes.js';
import { looksInherited, type InheritedCopy } from '../rules/inherited.js';
import { endedJob, type JobState } from '../rules/jobs.js';
import type { BuiltCopy, ObjectBuilder } from '../rules/object-builder.js';
import { codes } from '../rules/status.js';
import { hasReceived, unknownVersion, versionOf } from '../rules/versions.js';
import type { MemberState } from './host-state.js';
import { maxAttempts, type MemberObject } from './member-object.js';
import { countRepair, mustDelayRepair } from './repair-pacer.js';
import {
  withMemberObject,
  type MemberResult,
  type MemberSyncResult,
  type SyncRun,
} from './sync-member.js';

/** An object without the managed label is not watched. */
const adoptionRecheckMs = 60_000;
const maxUnknownFields = 20;

/** Why a member must not get a change yet. */
export type RolloutHold = Pick<Required<MemberResult>, 'code' | 'message'>;

interface CopyWrite {
  readonly run: SyncRun;
  readonly member: MemberState;
  readonly copy: MemberObject;
  readonly builder: ObjectBuilder;
  readonly hold: RolloutHold | undefined;
}

/** Creates or updates the copy in a placed member. Under a hold, only drift is repaired. */
export function syncMember(
  run: SyncRun,
  member: MemberState,
  builder: ObjectBuilder,
  hold?: RolloutHold,
): Promise<MemberSyncResult> {
  return withMemberObject(run, member, async (copy) => {
    const write = { run, member, copy, builder, hold };
    let live = await copy.cached();
    if (live && member.version === undefined) await noteIfInherited(write);
    // If an unmanaged object had the name last time, look for it before sending a create that would
    // fail.
    if (!live && isAdoptionBlocked(member.entry?.status)) live = await copy.live();
    for (let attempt = 1; ;) {
      try {
        return await writeOver(write, live);
      } catch (error) {
        if (noteUnknownFields(write, error)) continue;
        const isStale = isConflict(error) || (live && isNotFound(error));
        if (!isStale || attempt++ >= maxAttempts) throw error;
      }
      live = await copy.live();
    }
  });
}

async function writeOver(write: CopyWrite, live: UnknownObject | undefined): Promise<MemberResult> {
  const { run, member, copy, builder, hold } = write;
  const { ctx, setup, hostNamespaceUid, jobs } = run;
  const inherited = inheritedCopyOf(run, member, live);
  const intent = { builder, settings: setup.settings, hostNamespaceUid };
  const decision = decide(intent, member, live, inherited);
  if (decision.action === 'blocked') return blockedResult(decision.code, member, live!);
  const { action, built } = decision;
  // A member that already got the present change has drifted, if it needs a write.
  const isRepair = hasReceived(member.version, builder.extrasOf(member));

  if (action === 'create' || live!.metadata.deletionTimestamp) {
    const fate = action !== 'adopt' && jobs?.fateOf(member.name, built.object, isRepair);
    if (fate) return removedJobResult(write, built, fate);
    if (live) return terminatingResult(write, live, action === 'adopt');
  }
  if (action === 'none') return inSyncResult(write, built, live!);
  if (hold && !isRepair)
    return { ...hold, copy: live, version: action === 'update' ? unknownVersion : undefined };
  const pacerKey = `${run.object.metadata.uid} ${member.name}`;
  if (isRepair && mustDelayRepair(ctx, pacerKey))
    return { code: member.entry?.status, version: member.version, copy: live };
  if (action === 'adopt' && !builder.overwrites) {
    const fields = await copy.overwrittenBy(built, live!);
    if (fields.length > 0) return differingResult(write, live!, fields);
  }

  const stored = await copy.apply(built, live, inherited !== undefined);
  if (isRepair && copy.done.length > 0) countRepair(ctx, pacerKey);
  if (built.withheld.length === 0) run.inherited.delete(member.name);
  // A retained field that only the member has set is noted by one more apply.
  if (!live && builder.build(member, stored).retained.length > built.retained.length)
    ctx.requeueAfter(0);
  return { ...inSyncResult(write, built, stored), isAdopted: action === 'adopt' };
}

/** Drops the note if its copy is gone. */
function inheritedCopyOf(
  { inherited }: SyncRun,
  { name }: MemberState,
  live: KubernetesObject | undefined,
): InheritedCopy | undefined {
  const note = inherited.get(name);
  if (!note) return undefined;
  const { uid, generation } = live?.metadata ?? {};
  if (!uid || (note.uid ?? uid) !== uid) inherited.delete(name);
  else if (generation) inherited.set(name, { ...note, uid });
  return inherited.get(name);
}

/** A restored host may have no record of a copy that KubeFed wrote. */
async function noteIfInherited({ run, member, copy }: CopyWrite): Promise<void> {
  if (run.inherited.has(member.name)) return;
  const stored = await copy.fetch();
  if (stored && looksInherited(stored))
    run.inherited.set(member.name, { template: hashOf(run.object.spec?.template) });
}

/**
 * Members used to drop unknown fields, so one must not stop the repair of an inherited copy. Returns
 * whether to try again without them.
 */
function noteUnknownFields({ run, member }: CopyWrite, error: unknown): boolean {
  const note = run.inherited.get(member.name);
  const refusal = error instanceof PropagationError ? error.cause : undefined;
  if (note?.template !== hashOf(run.object.spec?.template) || !(refusal instanceof ApiError))
    return false;
  const named = refusal.causes.flatMap((it) => (it.reason === 'UnknownField' && it.field) || []);
  const unknown = [...new Set([...(note.unknown ?? []), ...named])];
  if (unknown.length === (note.unknown?.length ?? 0) || unknown.length > maxUnknownFields)
    return false;
  run.inherited.set(member.name, { ...note, unknown });
  return true;
}

function inSyncResult(
  { run, member, builder }: CopyWrite,
  { object, withheld }: BuiltCopy,
  copy: UnknownObject,
): MemberResult {
  run.jobs?.saw(member.name, object, copy);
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
  const message = `Job ${object.metadata.name} was removed from cluster "${member.name}" while it was not watched, and may have finished; to run it again, create the FederatedJob anew or change its Pod template`;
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
