import {
  ApiError,
  isConflict,
  isNotFound,
  type BaseContext,
  type UnknownObject,
} from '../../../index.js';
import type { FederatedObject } from '../api/federated.js';
import { kubeloopAnnotations, managedLabel } from '../api/names.js';
import type { AdoptionBlocker } from '../rules/adoption.js';
import { decide } from '../rules/decide.js';
import { PropagationError } from '../rules/errors.js';
import type { ObjectBuilder } from '../rules/object-builder.js';
import type { Setup } from '../rules/setup.js';
import { codes } from '../rules/status.js';
import { hasReceived, unknownVersion, versionOf } from '../rules/versions.js';
import { isUsable, type MemberState } from './host-state.js';
import { maxAttempts, MemberObject, type Action } from './member-object.js';
import { mustDelayRepair } from './repair-pacer.js';
import type { Supersession } from './supersession.js';

export const recheckDelayMs = 10_000;

/** What one run has in common for all members. */
export interface SyncRun extends Supersession {
  readonly setup: Setup;
  readonly object: FederatedObject;
  readonly ctx: BaseContext;
  readonly hostNamespaceUid: string | undefined;
}

interface MemberResult {
  /** The member's status code. Absent where the copy is in sync. */
  readonly code?: string;
  readonly message?: string;
  /** Absent where the member holds no copy. */
  readonly version?: string;
  readonly copy?: UnknownObject;
  readonly isAdopted?: boolean;
}

/** What a run did and found in one member. */
export interface MemberSyncResult extends MemberResult {
  readonly member: MemberState;
  readonly done: readonly Action[];
}

/** Why a member must not get a change yet. */
export type RolloutHold = Pick<Required<MemberResult>, 'code' | 'message'>;

/** Creates or updates the copy in a placed member. Under a hold, only drift is repaired. */
export function syncMember(
  run: SyncRun,
  member: MemberState,
  builder: ObjectBuilder,
  hold?: RolloutHold,
): Promise<MemberSyncResult> {
  const intent = { builder, settings: run.setup.settings, hostNamespaceUid: run.hostNamespaceUid };
  return withMemberObject(run, member, async (copy) => {
    const extras = builder.extrasOf(member);
    // A member that already got the present change has drifted, if it needs a write.
    const isRepair = hasReceived(member.version, extras);
    const inSync = (object: UnknownObject): MemberResult => ({
      version: versionOf(object, extras),
      copy: object,
    });
    let live = await copy.cached();
    // If an unmanaged object had the name last time, look for it before sending a create that would
    // fail.
    if (!live && isAdoptionBlocked(member.entry?.status)) live = await copy.live();
    for (let attempt = 1; ; attempt++) {
      const decision = decide(intent, member, live);
      if (decision.action === 'none') return inSync(live!);
      if (decision.action === 'blocked') return blockedResult(decision.code, member, live!);
      const { action, object } = decision;
      if (hold && !isRepair)
        return { ...hold, copy: live, version: action === 'update' ? unknownVersion : undefined };
      if (isRepair && attempt === 1 && isTooSoon(run, member))
        return { code: member.entry?.status, version: member.version, copy: live };
      try {
        const written = await (action === 'create' ? copy.create(object) : copy.update(object));
        if (written) return { ...inSync(written), isAdopted: action === 'adopt' };
        if (attempt >= maxAttempts)
          throw new PropagationError('CreationFailed', 'the name is taken');
      } catch (error) {
        const isStale = live && (isConflict(error) || isNotFound(error));
        if (!isStale || attempt >= maxAttempts) throw error;
      }
      live = await copy.live();
    }
  });
}

/** The outcome for a PropagationError. Any other error is thrown again. */
export function failedOutcome(
  member: MemberState,
  error: unknown,
  done: readonly Action[] = [],
): MemberSyncResult {
  if (!(error instanceof PropagationError)) throw error;
  const { code, message, cause } = error;
  // A write with no answer may have happened.
  const mayExist =
    /^(Update|Deletion)/.test(code) || (code.startsWith('Creation') && !isRefusal(cause));
  return {
    member,
    done,
    code,
    message,
    version: member.version ?? (mayExist ? unknownVersion : undefined),
  };
}

export async function withMemberObject(
  { setup, object, ctx, signal, pending }: SyncRun,
  member: MemberState,
  work: (copy: MemberObject) => Promise<MemberResult>,
): Promise<MemberSyncResult> {
  if (!isUsable(member))
    return { member, done: [], version: member.version, ...resultWhenUnusable(object, member) };
  const copy = new MemberObject(setup, object.metadata, ctx, member.name, signal);
  pending.add(member.name);
  try {
    return { member, done: copy.done, ...(await work(copy)) };
  } catch (error) {
    return failedOutcome(member, error, copy.done);
  } finally {
    pending.delete(member.name);
  }
}

function resultWhenUnusable(
  { metadata, status }: FederatedObject,
  member: MemberState,
): MemberResult {
  if (!member.isPlaced && member.version === undefined && member.state !== 'connecting') return {};
  if (!member.isPlaced && member.entry?.status === codes.massHeld) return { code: codes.massHeld };
  if (member.pausedBy && (member.isPlaced || member.version !== undefined)) {
    const message = `Nothing is written to cluster "${member.name}" while ${member.pausedBy} has the annotation ${kubeloopAnnotations.paused}`;
    return { code: codes.paused, message };
  }
  // A restart must not show every member as down until it has answered.
  if (
    member.state === 'connecting' &&
    member.entry &&
    status?.observedGeneration === metadata.generation
  )
    return { code: member.entry.status };
  if (!member.isPlaced) return member.version === undefined ? {} : { code: codes.away };
  const message = `Cluster "${member.name}" is not ready: ${member.reason ?? 'it has not answered yet'}`;
  return { code: codes.notReady, message };
}

function blockedResult(
  code: AdoptionBlocker,
  member: MemberState,
  live: UnknownObject,
): MemberResult {
  const subject = `${live.kind} ${live.metadata.name} exists in cluster "${member.name}"`;
  const message =
    code === codes.exists
      ? `${subject}, and adoptResources is Disabled; label it ${managedLabel}=true to hand it over`
      : `${subject} with the label ${managedLabel}=false`;
  return { code, message };
}

function isAdoptionBlocked(code: string | undefined): boolean {
  return code === codes.exists || code === codes.optedOut;
}

function isRefusal(error: unknown): boolean {
  return error instanceof ApiError && error.code < 500;
}

function isTooSoon({ object, ctx }: SyncRun, member: MemberState): boolean {
  return mustDelayRepair(ctx, `${object.metadata.uid} ${member.name}`);
}
