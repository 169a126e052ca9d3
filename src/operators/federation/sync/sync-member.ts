import { ApiError, type BaseContext, type UnknownObject } from '../../../index.js';
import type { FederatedObject } from '../api/federated.js';
import { PropagationError } from '../rules/errors.js';
import type { Setup } from '../rules/setup.js';
import { codes } from '../rules/status.js';
import { unknownVersion } from '../rules/versions.js';
import { isUsable, type MemberState } from './host-state.js';
import type { Inheritance } from './inheritance.js';
import type { JobRuns } from './job-runs.js';
import { copyIn, type MemberCopy } from './member-copy.js';
import type { Action } from './member-object.js';
import type { Source } from './source.js';
import type { Supersession } from './supersession.js';

export const recheckDelayMs = 10_000;

/** What one run has in common for all members. */
export interface SyncRun extends Supersession {
  readonly setup: Setup;
  readonly object: FederatedObject;
  readonly source: Source;
  readonly ctx: BaseContext;
  readonly hostNamespaceUid: string | undefined;
  readonly inheritance: Inheritance;
  /** For a FederatedJob. */
  readonly jobs: JobRuns | undefined;
}

export interface MemberResult {
  /** The member's status code. Absent where the copy is in sync. */
  readonly code?: string;
  readonly message?: string;
  /** Absent where the member holds no copy. */
  readonly version?: string;
  readonly copy?: UnknownObject;
  readonly isAdopted?: boolean;
  /** What a pulled member's agent said of the copy's kind, if its health depends on that. */
  readonly kindHasStatus?: boolean;
}

/** What a run did and found in one member. */
export interface MemberSyncResult extends MemberResult {
  readonly member: MemberState;
  readonly done: readonly Action[];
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
  run: SyncRun,
  member: MemberState,
  work: (copy: MemberCopy) => Promise<MemberResult>,
): Promise<MemberSyncResult> {
  const { object, source, pending } = run;
  if (!isUsable(member))
    return { member, done: [], version: member.version, ...resultWhenUnusable(object, member) };
  const copy = copyIn(run, object.metadata, member, source.holder.metadata.uid);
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
    const message = `Nothing is written to cluster "${member.name}" while ${member.pausedBy}`;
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

function isRefusal(error: unknown): boolean {
  if (!(error instanceof ApiError)) return false;
  return error.code < 500 || error.causes.some(({ reason }) => reason === 'UnknownField');
}
