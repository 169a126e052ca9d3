import type { Cause } from './cause.js';

/** A key's unbroken series of runs that wrote, or asked to run again at once. Times are milliseconds. */
export interface Heat {
  readonly since: number;
  readonly endedAt: number;
  readonly runs: number;
  /** That of the last run. */
  readonly depth: number;
  /** The UIDs that the last run wrote. */
  readonly written: readonly string[];
  /** Set once the series has been called a hot loop. */
  readonly warning?: string;
}

/** A longer pause between two runs ends a series. */
const longestPause = 1000;
/** A shorter `requeueAfter` is a spin rather than a schedule. */
const shortestSchedule = 100;
const hotRuns = 25;
/** A loop through another process's objects cannot be traced, and shows only by going on and on. */
const endless = { runs: 300, duration: 60_000 };

export function isSpin(requeueDelay: number | undefined): boolean {
  return requeueDelay !== undefined && requeueDelay < shortestSchedule;
}

/** How many runs in a row have led to one with these causes. News from outside starts again at 0. */
export function depthOf(
  causes: readonly Cause[],
  heat: Heat | undefined,
  primaryUid?: string,
): number {
  let depth = 0;
  for (const cause of causes) {
    if (cause.type === 'change' && cause.author) depth = Math.max(depth, cause.author.depth + 1);
    else if (heat && isEcho(cause, heat, primaryUid)) depth = Math.max(depth, heat.depth + 1);
  }
  return depth;
}

function isEcho(cause: Cause, { written }: Heat, primaryUid: string | undefined): boolean {
  if (cause.type === 'requeue') return isSpin(cause.delay);
  if (cause.type !== 'change' || !cause.before) return false;
  const { uid, generation } = cause.before.metadata;
  // A new spec is news, although the last run wrote the status.
  const isNewSpec = uid === primaryUid && generation !== cause.after?.metadata.generation;
  return written.includes(uid) && !isNewSpec;
}

export function heated(
  heat: Heat | undefined,
  run: Pick<Heat, 'endedAt' | 'depth' | 'written'> & { readonly startedAt: number },
): Heat {
  const { startedAt, endedAt, depth, written } = run;
  const series = heat && startedAt - heat.endedAt < longestPause ? heat : undefined;
  const { since = startedAt, runs = 0, warning } = series ?? {};
  return { since, endedAt, runs: runs + 1, depth, written, warning };
}

export function isHot({ since, endedAt, runs, depth }: Heat): boolean {
  if (runs >= hotRuns && depth >= hotRuns) return true;
  return runs >= endless.runs && endedAt - since >= endless.duration;
}
