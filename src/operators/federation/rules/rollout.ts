// The decisions of a staged rollout. A member that does not run the present revision gets it only
// if every earlier stage gives evidence for it in the same run. Nothing here reads a cluster or a
// clock.

import type { Hold, Holder, RevisionContent } from '../api/revision.js';
import type { Evidence, StatusAge } from './evidence.js';
import type { Member } from './placement.js';
import {
  holderIn,
  lastGood,
  pruned,
  revisionIn,
  withHolders,
  withPresent,
  withProgress,
  type History,
  type Revision,
} from './revisions.js';
import { approvalOf, type Stage } from './stages.js';
import { codes } from './status.js';
import { unknownVersion } from './versions.js';

export interface RolloutMember extends Member {
  readonly isPlaced: boolean;
  /** It has a copy and is not ready, so a scheduler may be why it is not placed. */
  readonly isLost: boolean;
  readonly mayHoldCopy: boolean;
  /** The PropagatedVersion shows that it was given the object as it is now. */
  readonly hasReceived: boolean;
}

export interface Rollout<M extends RolloutMember> {
  /** With all members, placed or not. */
  readonly stages: readonly Stage<M>[];
  readonly history: History;
  readonly content: RevisionContent;
  readonly approvals: readonly string[];
  readonly now: number;
}

/** What a member is to run. With a hold it is an earlier revision, or none if none is known. */
export interface Assignment {
  readonly revision: Revision | undefined;
  readonly hold?: Hold;
}

export interface Observation {
  /** The copy's version, if it is in sync with the assigned revision. */
  readonly version?: string;
  readonly evidence: Evidence;
  readonly age?: StatusAge;
}

export interface RolloutResult {
  readonly history: History;
  /** When to run again though nothing changes, in milliseconds. */
  readonly recheckAfter: number | undefined;
}

/** Goes through the stages in order. `sync` carries out one member's assignment. */
export async function advance<M extends RolloutMember>(
  rollout: Rollout<M>,
  sync: (member: M, assignment: Assignment, before: Holder | undefined) => Promise<Observation>,
): Promise<RolloutResult> {
  const { stages } = rollout;
  let history = begin(rollout);
  const present = history.at(-1)!;
  const wasRolledBack = isRolledBack(history);
  const verdicts: Verdict[] = [];
  const awaited: string[] = [];
  let hold = wasRolledBack ? present.hold : undefined;
  for (const stage of stages) {
    const placed = stage.members.filter(({ isPlaced }) => isPlaced);
    const seen = await Promise.all(
      placed.map(async (member) => {
        const assignment = assign(history, member.name, hold);
        const before = holderIn(revisionIn(history, member.name), member.name);
        return { name: member.name, assignment, ...(await sync(member, assignment, before)) };
      }),
    );
    history = withHolders(history, seen.flatMap(holderOf));
    if (wasRolledBack) continue;
    // A member that is held shows the health of another revision, which proves nothing.
    const evidence = new Map(
      seen.map((it) => [
        it.name,
        it.assignment.hold ? notReached : weighed(it.evidence, stage, stage === stages.at(-1)),
      ]),
    );
    const counted = countedIn(stage, present, stage === stages.at(-1));
    const verdict = judge(rollout, history, stage, counted, evidence);
    if (stage !== stages.at(-1)) awaited.push(...awaitedOf(history.at(-1)!, counted, evidence));
    verdicts.push(verdict);
    hold = gravest([hold, verdict.hold]);
  }
  if (wasRolledBack) return { history: pruned(history), recheckAfter: undefined };

  const soaks = verdicts.flatMap(({ soak }) => soak ?? []);
  const waits = verdicts.flatMap(({ soakLeft }) => soakLeft ?? []);
  history = withProgress(history, {
    hold,
    good: present.good || !hold || undefined,
    awaited: hold && awaited.length > 0 ? awaited : undefined,
    soaks: hold && soaks.length > 0 ? soaks : undefined,
  });
  if (isRolledBack(history)) waits.push(0);
  return {
    history: pruned(history),
    recheckAfter: waits.length > 0 ? Math.min(...waits) : undefined,
  };
}

const notReached: Evidence = { is: 'pending', message: 'it does not run this revision yet' };

/** A stale status counts where time or a person judges too, and in the last stage, which holds no other. */
function weighed(evidence: Evidence, stage: Stage<Member>, isRest: boolean): Evidence {
  const isEnough = isRest || stage.soak > 0 || stage.needsApproval;
  return evidence.is === 'stale' && isEnough ? { ...evidence, is: 'healthy' } : evidence;
}

/** Makes the object's content the present revision, and brings the list of holders up to date. */
function begin({ stages, history: before, content }: Rollout<RolloutMember>): History {
  const members = stages.flatMap((stage) => stage.members);
  const placed = members.filter(({ isPlaced }) => isPlaced);
  let history = withPresent(before, content);
  if (before.length === 0 && placed.length > 0 && placed.every((it) => it.hasReceived))
    history = withProgress(history, { predatesHistory: true });
  const present = history.at(-1)!;
  const staying = new Set(
    members.filter((it) => it.isPlaced || it.isLost || it.mayHoldCopy).map(({ name }) => name),
  );
  const left = history.flatMap(({ clusters }) => clusters).filter((it) => !staying.has(it.name));
  const arrived = placed.filter((it) => it.hasReceived && !holderIn(present, it.name));
  return withHolders(history, [
    ...left.map((holder) => ({ ...holder, id: undefined })),
    // A new revision may leave a member's copy as it is, and what is known of that copy with it.
    ...arrived.map(({ name }) => ({
      ...holderIn(revisionIn(history, name), name),
      name,
      version: unknownVersion,
      id: present.id,
    })),
  ]);
}

function isRolledBack(history: History): boolean {
  return history.at(-1)?.hold?.code === codes.rolledBack && lastGood(history) !== undefined;
}

function assign(history: History, member: string, hold: Hold | undefined): Assignment {
  const present = history.at(-1)!;
  if (!hold) return { revision: present };
  const own = isRolledBack(history) ? undefined : revisionIn(history, member);
  const revision = own ?? lastGood(history);
  return revision === present ? { revision } : { revision, hold };
}

function holderOf(seen: Observation & { name: string; assignment: Assignment }) {
  const { name, version, evidence, age, assignment } = seen;
  if (version === undefined || !assignment.revision) return [];
  const failure = evidence.is === 'failed' ? evidence.message : undefined;
  return [
    { name, version, failure, ...age, id: assignment.revision.id } satisfies Holder & {
      id: string;
    },
  ];
}

interface Verdict {
  /** Absent if the stage passes. */
  readonly hold?: Hold;
  readonly soak?: NonNullable<Revision['soaks']>[number];
  readonly soakLeft?: number;
}

function gravest(holds: readonly (Hold | undefined)[]): Hold | undefined {
  const withCode = (code: string): Hold | undefined => holds.find((it) => it?.code === code);
  return withCode(codes.rolledBack) ?? withCode(codes.halted) ?? holds.find(Boolean);
}

/** The members whose evidence a stage needs. */
function countedIn<M extends RolloutMember>(
  stage: Stage<M>,
  present: Revision,
  isRest: boolean,
): M[] {
  const isOwed = ({ name, isLost }: M): boolean =>
    isLost || stage.named.includes(name) || (present.awaited ?? []).includes(name);
  return stage.members.filter((member) => member.isPlaced || (!isRest && isOwed(member)));
}

/** A lost member is ready a moment before a scheduler places it again, and must count meanwhile. */
function awaitedOf(
  present: Revision,
  counted: readonly RolloutMember[],
  evidence: ReadonlyMap<string, Evidence>,
): string[] {
  const isAwaited = ({ name, isLost }: RolloutMember): boolean => {
    const was = (present.awaited ?? []).includes(name);
    const shown = evidence.get(name)?.is;
    if (shown === 'connecting') return was;
    return shown !== 'healthy' && (was || isLost || holderIn(present, name) !== undefined);
  };
  return counted.filter(isAwaited).map(({ name }) => name);
}

/** Whether the present revision passes one stage. `evidence` has its placed members. */
function judge<M extends RolloutMember>(
  { stages, approvals, now }: Rollout<M>,
  history: History,
  stage: Stage<M>,
  counted: readonly M[],
  evidence: ReadonlyMap<string, Evidence>,
): Verdict {
  const present = history.at(-1)!;
  const isRest = stage === stages.at(-1);
  const failure = gravest(counted.map(({ name }) => holdForFailure(history, stage, name)));
  // A revision that has passed every stage needs no new evidence, but a failure still stops it.
  if (failure || present.good) return { hold: failure };

  const clusters = counted.map(({ name }) => name).sort();
  const running = present.soaks?.find((it) => it.clusters.join() === clusters.join());
  const hold = gravest([
    isRest ? undefined : holdForMistake(stage, counted),
    ...counted.map(({ name }) => {
      const { is, message } = evidence.get(name) ?? { is: 'unreachable', message: codes.notReady };
      // No stage follows the last, so only what its members can show is asked of them.
      if (is === 'healthy' || (isRest && (is === 'idle' || is === 'unreachable'))) return undefined;
      // A restart must not change what the rollout is said to wait for.
      if (is === 'connecting' && present.hold?.stage === stage.name) return present.hold;
      return waiting(stage, `, cluster "${name}": ${message}`);
    }),
  ]);
  if (hold) {
    const isUnbroken = clusters.every((it) =>
      ['healthy', 'connecting'].includes(evidence.get(it)?.is ?? ''),
    );
    return { hold, soak: isUnbroken ? running : undefined };
  }
  if (present.predatesHistory) return {};

  const soak =
    stage.soak > 0 ? (running ?? { clusters, since: new Date(now).toISOString() }) : undefined;
  const end = soak ? Date.parse(soak.since) + stage.soak : now;
  if (end > now) {
    const cause = `, which soaks until ${new Date(end).toISOString()}`;
    return { hold: waiting(stage, cause), soak, soakLeft: end - now };
  }
  if (!stage.needsApproval || approvals.includes(approvalOf(present.id, stage.name)))
    return { soak };
  const message = `The rollout waits for the approval of stage ${stage.name}; give it with: kubeloop fed rollout approve`;
  return { hold: { stage: stage.name, code: codes.approval, message }, soak };
}

/** A failure counts until the member shows otherwise, so losing the member does not end it. */
function holdForFailure(history: History, stage: Stage<Member>, member: string): Hold | undefined {
  const present = history.at(-1)!;
  const failure = holderIn(present, member)?.failure;
  if (failure === undefined) return undefined;
  const cause = `, cluster "${member}": ${failure}`;
  const good = stage.rollsBack && !present.good ? lastGood(history) : undefined;
  if (!good) return halted(stage, cause);
  const message = `The rollout has gone back to revision ${good.number}, after a failure at stage ${stage.name}${cause}`;
  return { stage: stage.name, code: codes.rolledBack, message };
}

function holdForMistake(stage: Stage<Member>, counted: readonly RolloutMember[]): Hold | undefined {
  const [unknown] = stage.unknown;
  if (unknown !== undefined)
    return halted(stage, `: it names "${unknown}", which is no member; correct the stage`);
  if (counted.length === 0)
    return halted(stage, ': it has no member that the object is placed in; correct or remove it');
  const unplaced = counted.find(({ isPlaced, isLost }) => !isPlaced && !isLost);
  const fix = 'place it there, or take the member out of the stage';
  return unplaced && halted(stage, `: the object is not placed in "${unplaced.name}"; ${fix}`);
}

function waiting({ name }: Stage<Member>, cause: string): Hold {
  const message = `The rollout waits for stage ${name}${cause}`;
  return { stage: name, code: codes.waiting, message };
}

function halted({ name }: Stage<Member>, cause: string): Hold {
  const message = `The rollout has halted at stage ${name}${cause}`;
  return { stage: name, code: codes.halted, message };
}
