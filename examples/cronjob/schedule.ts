import { Cron } from 'croner';
import { TerminalError } from 'kubeloop';

/** The latest time of a schedule that is not after `now`, and the first that is. Throws if it is invalid. */
export function timesAround(schedule: string, now: Date): { latest?: Date; next: Date } {
  try {
    const cron = new Cron(schedule, { timezone: 'UTC', mode: '5-part' });
    const next = cron.nextRun(now);
    // croner also takes a single date for a schedule.
    if (!next || cron.getOnce()) throw new Error('it names no time that recurs');
    return { latest: cron.previousRuns(1, next)[0], next };
  } catch (error) {
    const why = (error as Error).message;
    throw new TerminalError(`spec.schedule must be a cron schedule such as "0 3 * * *": ${why}`);
  }
}
