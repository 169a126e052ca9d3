/*
 * Pure rules that recognize a hot loop: a key that keeps running because of its own writes.
 *
 * Each run that writes gets a lineage, the chain of keys whose writes woke it. A run whose every wake
 * reason leads back to its own key is one more lap. After 25 laps in quick succession, with the same
 * object as their cause, the loop is `traced`. A loop through another process has no such chain, and
 * is called `endless` after 300 runs in at least a minute.
 */
import type { Key } from '../definition/entries.js';
import { field, jsonEqual } from '../objects/json.js';
import { formatKey } from '../objects/types.js';
import type { ChangeReason, Lineage, WakeReason } from '../tracking/wake-reason.js';

/** What is kept of one write, to recognize the watch event that it causes. */
export interface WriteRecord {
  readonly uid: string;
  readonly resourceVersion: string | undefined;
  readonly generation: number | undefined;
  /**
   * It wrote the status or a new generation, so another controller may respond by changing the
   * status.
   */
  readonly invitesStatusChange: boolean;
  /** Set where the server chose the name. */
  readonly generateName: string | undefined;
}

/** A key's unbroken series of runs that wrote, or asked to run again at once. Times are milliseconds. */
export interface HotLoopState {
  readonly since: number;
  readonly endedAt: number;
  readonly runs: number;
  /** The lineage of the last run. */
  readonly lineage: Lineage;
  /** The last run's writes. */
  readonly writes: readonly WriteRecord[];
  /**
   * The objects that have lately woken the key, and how often each did. In a loop, the same one
   * keeps doing so.
   */
  readonly suspects: readonly { readonly name: string; readonly runs: number }[];
  /** The last warning, and when it last held. */
  readonly warning?: { readonly text: string; readonly at: number };
}

/** A longer pause between two runs ends a series. */
const maxPauseMs = 1000;
/** A `requeueAfter` below this counts as running again at once. */
const minScheduleMs = 100;
const hotRuns = 25;
/** A loop through another process cannot be traced, and is recognized only by how long it lasts. */
const endless = { runs: 300, duration: 60_000 };
/** The most keys in a lineage, and the most suspects. */
const maxRemembered = 8;

export function isSpin(requeueDelay: number | undefined): boolean {
  return requeueDelay !== undefined && requeueDelay < minScheduleMs;
}

/**
 * The lineage of a run. It gains a lap only if every wake reason goes back to the key's own runs.
 */
export function lineageOf(
  key: Key,
  reasons: readonly WakeReason[],
  hotLoop: HotLoopState | undefined,
  primaryUid?: string,
): Lineage {
  const lapsIn = (lineage: Lineage): number => lineage.find((it) => it.key === key)?.laps ?? -1;
  const sourceOf = (reason: WakeReason): Lineage => {
    const authors = (reason.type === 'change' && reason.author?.lineage) || [];
    return lapsIn(authors) < 0 && hotLoop && isEcho(reason, hotLoop, primaryUid)
      ? hotLoop.lineage
      : authors;
  };
  const [source = []] = reasons
    .filter(({ type }) => type !== 'more')
    .map(sourceOf)
    .sort((a, b) => lapsIn(a) - lapsIn(b));
  const others = source.filter((it) => it.key !== key).slice(0, maxRemembered - 1);
  return [{ key, laps: lapsIn(source) + 1 }, ...others];
}

/**
 * Whether a wake reason follows from the last run, as opposed to someone's edit of what that run
 * wrote.
 */
function isEcho(
  reason: WakeReason,
  { writes }: HotLoopState,
  primaryUid: string | undefined,
): boolean {
  if (reason.type === 'requeue') return isSpin(reason.delay);
  if (reason.type !== 'change') return reason.type === 'retry';
  if (generatedName(reason, writes)) return true;
  const { before, after } = reason;
  const mark = writes.findLast(({ uid }) => uid === before?.metadata.uid);
  if (!mark) return false;
  if (!after) return true;
  if (after.metadata.resourceVersion === mark.resourceVersion) return true;
  const isNewSpec = mark.uid === primaryUid && mark.generation !== after.metadata.generation;
  return (
    mark.invitesStatusChange &&
    !isNewSpec &&
    !jsonEqual(field(before, 'status'), field(after, 'status'))
  );
}

/** The prefix of the changed object's name, if the last run made yet another with it. */
function generatedName(
  { before, after }: ChangeReason,
  writes: readonly WriteRecord[],
): string | undefined {
  const { generateName } = (after ?? before)!.metadata;
  return writes.some((it) => it.generateName === generateName) ? generateName : undefined;
}

export function nextHotLoopState(
  hotLoop: HotLoopState | undefined,
  reasons: readonly WakeReason[],
  run: Pick<HotLoopState, 'endedAt' | 'lineage' | 'writes'> & { readonly startedAt: number },
): HotLoopState {
  const { startedAt, endedAt, lineage, writes } = run;
  const series = hotLoop && startedAt - hotLoop.endedAt < maxPauseMs ? hotLoop : undefined;
  const { since = startedAt, runs = 0, suspects: known = [] } = series ?? {};
  const names = new Set(reasons.flatMap((it) => suspectOf(it, hotLoop?.writes ?? [])));
  const suspects = [...names]
    .map((name) => ({ name, runs: (known.find((it) => it.name === name)?.runs ?? 0) + 1 }))
    .concat(known.filter(({ name }) => !names.has(name)))
    .slice(0, maxRemembered);
  return { since, endedAt, runs: runs + 1, lineage, writes, suspects, warning: hotLoop?.warning };
}

/** By name, since a loop may delete an object and make it again. */
function suspectOf(reason: WakeReason, writes: readonly WriteRecord[]): string | [] {
  if (reason.type !== 'change') return reason.type === 'requeue' && isSpin(reason.delay) ? '' : [];
  return generatedName(reason, writes) ?? formatKey((reason.after ?? reason.before)!.metadata);
}

/** `traced` if the key's own runs are known to wake it, and `endless` if they may. */
export function loopIn({
  since,
  endedAt,
  lineage,
  suspects,
}: HotLoopState): 'traced' | 'endless' | false {
  const repeats = Math.max(0, ...suspects.map(({ runs }) => runs));
  if (repeats >= hotRuns && lineage[0]!.laps >= hotRuns) return 'traced';
  // Another key in the lineage is the loop. This one only reads what that one writes.
  if (lineage.some(({ laps }) => laps >= hotRuns)) return false;
  return repeats >= endless.runs && endedAt - since >= endless.duration && 'endless';
}
