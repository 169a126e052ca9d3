// Placing a copy in a pulled member: the hub builds it, and the agent runs `write-copy.ts`.

import { Namespace } from '../../../api/core/v1.js';
import { isForbidden, KubeloopError, type UnknownObject } from '../../../index.js';
import { messageOf } from '../../shared.js';
import type { ApplyOrder, Work } from '../api/work.js';
import { rejoinHint } from '../pull/agent-settings.js';
import type { PulledCopy } from '../pull/pulled-copy.js';
import { storeManifest } from '../pull/works.js';
import { at } from '../rules/json.js';
import { isSecretKind } from '../rules/kinds.js';
import type { BuiltCopy, ObjectBuilder } from '../rules/object-builder.js';
import { codes } from '../rules/status.js';
import { hasReceived, unknownVersion } from '../rules/versions.js';
import { isAnswered, reportedCodeOf, reportedCopyOf } from '../rules/work.js';
import type { MemberState } from './host-state.js';
import type { MemberResult, SyncRun } from './sync-member.js';
import { inSyncResult, type RolloutHold } from './write-copy.js';

interface CopyOrder {
  readonly run: SyncRun;
  readonly member: MemberState;
  readonly copy: PulledCopy;
  readonly builder: ObjectBuilder;
  readonly hold: RolloutHold | undefined;
}

/** Orders the copy, and gives the member's result once its agent has reported on that order. */
export async function orderCopy(call: CopyOrder): Promise<MemberResult> {
  const { run, member, copy, builder, hold } = call;
  const isRepair = hasReceived(member.version, builder.extrasOf(member));
  const waiting = { code: codes.pulling, version: member.version ?? unknownVersion };
  if (hold && !isRepair) {
    const { object, retained } = builder.build(member);
    const stated = retained.includes('/spec/replicas') ? undefined : at(object, 'spec', 'replicas');
    const replicas = typeof stated === 'number' ? stated : undefined;
    if (!isAnswered(await copy.give({ order: 'Keep', replicas }))) return waiting;
    const kept = await copy.cached();
    return { ...hold, copy: kept, version: kept && unknownVersion };
  }

  // What is withheld from an inherited copy depends on that copy, so the agent reports on it first.
  const inherited = run.inheritance.notes.get(member.name);
  if (inherited && !(await copy.work())?.status) {
    await copy.give({ order: 'Keep' });
    return waiting;
  }
  const built = builder.build(
    member,
    await readKnownCopy(call, inherited !== undefined),
    inherited,
  );
  const work = await copy.give(await applyOrderOf(call, built, isRepair));
  return isAnswered(work) ? resultOf(call, built, work) : { ...waiting, copy: await copy.cached() };
}

/** Most copies are built without a look at what the member has, so that their order does not change with it. */
async function readKnownCopy({ run, member, copy }: CopyOrder, isInherited: boolean) {
  const { ctx, object, hostNamespaceUid } = run;
  const hubId = hostNamespaceUid && (await ctx.get(Namespace, 'kube-system'))?.metadata.uid;
  // Where the hub is the member, its Namespace is the copy.
  if (hubId && hubId === member.identity) return ctx.get(Namespace, object.metadata.name);
  return isInherited ? copy.cached() : undefined;
}

async function applyOrderOf(
  { run, member, copy, builder }: CopyOrder,
  { object, overridden }: BuiltCopy,
  isRepair: boolean,
): Promise<ApplyOrder> {
  const { setup, ctx, jobs, hostNamespaceUid } = run;
  const standing = (await copy.work())?.spec;
  const isStanding =
    standing?.order === 'Apply' && standing.source?.uid === run.source.holder.metadata.uid;
  const store = (): Promise<string> =>
    storeManifest(ctx.live, copy.workKey, object).catch((cause: unknown) => {
      if (!isForbidden(cause)) throw cause;
      const fix = `if the operator was installed after this member joined, or has another account now, ${rejoinHint(member.name)}`;
      throw new KubeloopError(`${messageOf(cause)}; ${fix}`, { cause });
    });
  return {
    order: 'Apply',
    ...(isSecretKind(setup.type.target)
      ? { manifestId: await copy.inHub('UpdateFailed', store) }
      : { manifest: object }),
    retained: builder.retainedFields,
    overridden: builder.retainedFields.length > 0 ? overridden : [],
    adopts: setup.settings.adopts,
    overwrites: builder.overwrites,
    hostNamespaceUid,
    // From its first order on, the agent knows more of a Job than the hub does.
    jobRun: isStanding ? standing.jobRun : jobs?.textFor(member, object, isRepair),
  };
}

function resultOf(call: CopyOrder, built: BuiltCopy, work: Work): MemberResult {
  const { member, copy } = call;
  const { hasDrifted, wrote, kindHasStatus } = work.status!;
  const { code, message } = reportedCodeOf(work.status!);
  const reported: UnknownObject | undefined = reportedCopyOf(work);
  // The agent goes on trying, so any failure but a blocked adoption may yet leave a copy.
  const isBlocked = code === codes.exists || code === codes.optedOut;
  const version = isBlocked ? undefined : (member.version ?? unknownVersion);
  if (code) return { code, message, version, copy: code === codes.removing ? reported : undefined };
  if (!reported) return { code: codes.pulling, version };
  if (hasDrifted) return { version, copy: reported };
  // Only the first run that sees the report records an Event for the write.
  if (wrote && member.entry?.status && !member.version)
    copy.done.push(wrote === 'create' ? 'create' : 'update');
  const isAdopted = copy.done.length > 0 && wrote === 'adopt';
  return { ...inSyncResult(call, built, reported, true), isAdopted, kindHasStatus };
}
