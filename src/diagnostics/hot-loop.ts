import type { Key } from '../definition/entries.js';
import { field, jsonEqual } from '../objects/json.js';
import { formatKey } from '../objects/types.js';
import type { ChangeReason, Lineage, WakeReason } from '../tracking/wake-reason.js';

/** What is remembered of one write, to know its echo by. */
export interface WriteRecord {
  readonly uid: string;
  readonly resourceVersion: string | undefined;
  readonly generation: number | undefined;
  /** It wrote the status or a new generation, which others answer in the status. */
  readonly provokes: boolean;
  /** Set where the server chose the name. */
  readonly generateName: string | undefined;
}

/** A key's unbroken series of runs that wrote, or asked to run again at once. Times are milliseconds. */
export interface HotLoopState {
  readonly since: number;
  readonly endedAt: number;
  readonly runs: number;
  /** That of the last run. */
  readonly lineage: Lineage;
  /** The last run's writes. */
  readonly writes: readonly WriteRecord[];
  /** What has lately set the runs off, and how many of them. Progress moves on; a loop comes back. */
  readonly suspects: readonly { readonly name: string; readonly runs: number }[];
  /** The last warning, and when it last held. */
  readonly warning?: { readonly text: string; readonly at: number };
}

/** A longer pause between two runs ends a series. */
const longestPause = 1000;
/** A shorter `requeueAfter` is a spin rather than a schedule. */
const shortestSchedule = 100;
const hotRuns = 25;
/** A loop through another process's objects cannot be traced, and shows only by going on and on. */
const endless = { runs: 300, duration: 60_000 };
/** Of a lineage, and of the suspects. */
const mostRemembered = 8;

export function isSpin(requeueDelay: number | undefined): boolean {
  return requeueDelay !== undefined && requeueDelay < shortestSchedule;
}

/** What led to a run. It is one more lap only if every cause goes back to the key's own runs. */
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
  const others = source.filter((it) => it.key !== key).slice(0, mostRemembered - 1);
  return [{ key, laps: lapsIn(source) + 1 }, ...others];
}

/** Whether a cause follows from the last run, as opposed to a user's edit of what that wrote. */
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
  return mark.provokes && !isNewSpec && !jsonEqual(field(before, 'status'), field(after, 'status'));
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
  const series = hotLoop && startedAt - hotLoop.endedAt < longestPause ? hotLoop : undefined;
  const { since = startedAt, runs = 0, suspects: known = [] } = series ?? {};
  const names = new Set(reasons.flatMap((it) => suspectIn(it, hotLoop?.writes ?? [])));
  const suspects = [...names]
    .map((name) => ({ name, runs: (known.find((it) => it.name === name)?.runs ?? 0) + 1 }))
    .concat(known.filter(({ name }) => !names.has(name)))
    .slice(0, mostRemembered);
  return { since, endedAt, runs: runs + 1, lineage, writes, suspects, warning: hotLoop?.warning };
}

/** By name, since a loop may delete an object and make it again. */
function suspectIn(reason: WakeReason, writes: readonly WriteRecord[]): string | [] {
  if (reason.type !== 'change') return reason.type === 'requeue' && isSpin(reason.delay) ? '' : [];
  return generatedName(reason, writes) ?? formatKey((reason.after ?? reason.before)!.metadata);
}

/** `traced`: its own runs are known to set it off. `endless`: they may. */
export function loopIn({
  since,
  endedAt,
  lineage,
  suspects,
}: HotLoopState): 'traced' | 'endless' | false {
  const repeats = Math.max(0, ...suspects.map(({ runs }) => runs));
  if (repeats >= hotRuns && lineage[0]!.laps >= hotRuns) return 'traced';
  // One that only reads what a loop writes is not to blame.
  if (lineage.some(({ laps }) => laps >= hotRuns)) return false;
  return repeats >= endless.runs && endedAt - since >= endless.duration && 'endless';
}
