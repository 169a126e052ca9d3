import { field, jsonEqual } from '../objects/json.js';
import { formatKey } from '../objects/types.js';
import type { Key } from '../definition/types.js';
import type { WakeReason, ChangeReason, Lineage } from '../tracking/wake-reason.js';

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
  readonly marks: readonly WriteRecord[];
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
  causes: readonly WakeReason[],
  heat: HotLoopState | undefined,
  primaryUid?: string,
): Lineage {
  const lapsIn = (lineage: Lineage): number => lineage.find((it) => it.key === key)?.laps ?? -1;
  const sourceOf = (cause: WakeReason): Lineage => {
    const authors = (cause.type === 'change' && cause.author?.lineage) || [];
    return lapsIn(authors) < 0 && heat && isEcho(cause, heat, primaryUid) ? heat.lineage : authors;
  };
  const [source = []] = causes
    .filter(({ type }) => type !== 'more')
    .map(sourceOf)
    .sort((a, b) => lapsIn(a) - lapsIn(b));
  const others = source.filter((it) => it.key !== key).slice(0, mostRemembered - 1);
  return [{ key, laps: lapsIn(source) + 1 }, ...others];
}

/** Whether a cause follows from the last run, as opposed to a user's edit of what that wrote. */
function isEcho(cause: WakeReason, { marks }: HotLoopState, primaryUid: string | undefined): boolean {
  if (cause.type === 'requeue') return isSpin(cause.delay);
  if (cause.type !== 'change') return cause.type === 'retry';
  if (generatedName(cause, marks)) return true;
  const { before, after } = cause;
  const mark = marks.findLast(({ uid }) => uid === before?.metadata.uid);
  if (!mark) return false;
  if (!after) return true;
  if (after.metadata.resourceVersion === mark.resourceVersion) return true;
  const isNewSpec = mark.uid === primaryUid && mark.generation !== after.metadata.generation;
  return mark.provokes && !isNewSpec && !jsonEqual(field(before, 'status'), field(after, 'status'));
}

/** The prefix of the changed object's name, if the last run made yet another with it. */
function generatedName({ before, after }: ChangeReason, marks: readonly WriteRecord[]): string | undefined {
  const { generateName } = (after ?? before)!.metadata;
  return marks.some((it) => it.generateName === generateName) ? generateName : undefined;
}

export function nextHotLoopState(
  heat: HotLoopState | undefined,
  causes: readonly WakeReason[],
  run: Pick<HotLoopState, 'endedAt' | 'lineage' | 'marks'> & { readonly startedAt: number },
): HotLoopState {
  const { startedAt, endedAt, lineage, marks } = run;
  const series = heat && startedAt - heat.endedAt < longestPause ? heat : undefined;
  const { since = startedAt, runs = 0, suspects: known = [] } = series ?? {};
  const names = new Set(causes.flatMap((it) => suspectIn(it, heat?.marks ?? [])));
  const suspects = [...names]
    .map((name) => ({ name, runs: (known.find((it) => it.name === name)?.runs ?? 0) + 1 }))
    .concat(known.filter(({ name }) => !names.has(name)))
    .slice(0, mostRemembered);
  return { since, endedAt, runs: runs + 1, lineage, marks, suspects, warning: heat?.warning };
}

/** By name, since a loop may delete an object and make it again. */
function suspectIn(cause: WakeReason, marks: readonly WriteRecord[]): string | [] {
  if (cause.type !== 'change') return cause.type === 'requeue' && isSpin(cause.delay) ? '' : [];
  return generatedName(cause, marks) ?? formatKey((cause.after ?? cause.before)!.metadata);
}

/** `traced`: its own runs are known to set it off. `endless`: they may. */
export function loopIn({ since, endedAt, lineage, suspects }: HotLoopState): 'traced' | 'endless' | false {
  const repeats = Math.max(0, ...suspects.map(({ runs }) => runs));
  if (repeats >= hotRuns && lineage[0]!.laps >= hotRuns) return 'traced';
  // One that only reads what a loop writes is not to blame.
  if (lineage.some(({ laps }) => laps >= hotRuns)) return false;
  return repeats >= endless.runs && endedAt - since >= endless.duration && 'endless';
}
