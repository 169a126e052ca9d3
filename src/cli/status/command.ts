import { resolveConnection } from '../../client/client.js';
import {
  groupRef,
  overallStatus,
  readRows,
  type Row,
} from '../../operators/resource-group/tools.js';
import { abortable, pause, AbortScope } from '../../support/abort.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError } from '../../support/errors.js';
import { UsageError } from '../errors.js';
import { parseTimeout } from '../timeout-flag.js';
import { createDisplay } from './display.js';
import { describeUnready } from './format.js';
import { readRefs, readRules } from './inputs.js';
import { WatchingReader } from './reader.js';

export interface StatusFlags {
  readonly filename?: readonly string[];
  readonly recursive?: boolean;
  readonly namespace?: string;
  readonly wait?: boolean;
  readonly watch?: boolean;
  readonly timeout?: string;
  readonly output?: string;
  readonly statusRules?: string;
  readonly kstatusOnly?: boolean;
  readonly waitForJobs?: boolean;
  readonly waitForFirstStatus?: boolean;
  readonly checkConditionGeneration?: boolean;
  readonly kubeconfig?: string;
  readonly context?: string;
}

/** How long a kind's first list may take: with `--wait` or `--watch`, which read again, and without. */
const syncTimeoutMs = { following: 3000, once: 30_000 };
/** The time between two reads of the caches. A change ends the wait early, but not before `min`. */
const refreshMs = { min: 100, max: 1000 };

/** `kubeloop status`. */
export async function statusCommand(name: string | undefined, flags: StatusFlags): Promise<void> {
  checkUsage(name, flags);
  const timeout = timeoutOf(flags);
  const { kstatusOnly, waitForJobs, waitForFirstStatus, checkConditionGeneration } = flags;
  const rules = await readRules(flags.statusRules);
  const options = { rules, kstatusOnly, waitForJobs, waitForFirstStatus, checkConditionGeneration };
  const listed = await readRefs(flags.filename ?? [], flags.recursive ?? false);
  const connection = await resolveConnection(flags);
  const namespace = flags.namespace || connection.namespace || 'default';
  const refs = name === undefined ? listed : [groupRef({ namespace, name })];

  const display = await createDisplay(flags);
  const syncTimeout = timeout > 0 ? syncTimeoutMs.following : syncTimeoutMs.once;
  const reader = new WatchingReader(connection, options, syncTimeout);
  const deadline = performance.now() + timeout;
  const noAnswer = new KubeloopError(`${reader.label} did not answer in time`);
  const interruption = new KubeloopError(`interrupted before ${reader.label} had answered`);
  const cutOff = new AbortScope();
  if (timeout > 0 && timeout < Infinity)
    cutOff.abortAfter(timeout + 2 * syncTimeout, () => noAnswer);
  const interrupt = (): void => cutOff.abort(interruption);
  // Not `once`: the live display ends the process if it finds no other listener.
  process.on('SIGINT', interrupt).on('SIGTERM', interrupt);
  let rows: Row[] | undefined;
  try {
    await abortable(reader.checkAccess(), cutOff.signal);
    for (;;) {
      const changed = reader.nextChange();
      rows = await abortable(readRows(reader, refs, namespace, options), cutOff.signal);
      const left = deadline - performance.now();
      if (left <= 0 || (flags.wait && overallStatus(rows) !== 'InProgress')) break;
      display.update(rows);
      await abortable(untilNextRefresh(changed, left), cutOff.signal);
    }
  } catch (error) {
    // What was seen last still tells what was being waited for.
    if (!rows || !cutOff.signal.aborted) throw error;
  } finally {
    process.off('SIGINT', interrupt).off('SIGTERM', interrupt);
    cutOff.release();
    reader.close();
  }
  display.finish(rows);

  const status = overallStatus(rows);
  const missesGroup = name !== undefined && rows[0]?.status === 'NotFound';
  const cut: unknown = cutOff.signal.reason;
  if (cut === noAnswer) {
    const waiting = describeUnready(rows);
    throw new KubeloopError(`${noAnswer.message}${waiting && `; last seen: ${waiting}`}`);
  }
  if (status === 'Current' || !(flags.wait || missesGroup)) return;
  const lead = status === 'Failed' ? 'failed' : 'not ready';
  const after = status !== 'Failed' && timeout > 0 ? ` after ${formatDuration(timeout)}` : '';
  throw new KubeloopError(
    `${lead} in ${reader.label}${cut ? ' when interrupted' : after}: ${describeUnready(rows)}`,
  );
}

async function untilNextRefresh(changed: Promise<void>, left: number): Promise<void> {
  await pause(Math.min(refreshMs.min, left));
  await Promise.race([changed, pause(Math.min(refreshMs.max, left - refreshMs.min))]);
}

function checkUsage(name: string | undefined, flags: StatusFlags): void {
  const { filename, wait, watch, output = 'text' } = flags;
  if ((name === undefined) === (filename === undefined)) {
    throw new UsageError("give either a ResourceGroup's name or -f FILE");
  }
  if (name !== undefined && !/^[^/]+$/.test(name)) {
    throw new UsageError(
      `"${name}" is not a ResourceGroup's name; give its namespace with -n, and a file with -f`,
    );
  }
  if (wait && watch) throw new UsageError('--wait and --watch exclude each other');
  if (output !== 'text' && output !== 'json') throw new UsageError('-o must be text or json');
}

/** For how many milliseconds to keep reading. 0 means once. */
function timeoutOf({ wait, watch, timeout }: StatusFlags): number {
  if (timeout === undefined) return wait ? 5 * 60_000 : watch ? Infinity : 0;
  if (!wait && !watch) throw new UsageError('--timeout needs --wait or --watch');
  return parseTimeout(timeout);
}
