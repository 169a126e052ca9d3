import { resolveConnection } from '../../client/client.js';
import { groupRef } from '../../operators/resource-group/members.js';
import { observe, type Reader } from '../../operators/resource-group/observe.js';
import type { MemberRef } from '../../operators/resource-group/resource.js';
import {
  overallStatus,
  rowOf,
  survey,
  surveyTree,
  type Row,
} from '../../operators/resource-group/tree.js';
import type { ComputeOptions } from '../../status.js';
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
  readonly waitForJobs?: boolean;
  readonly waitForFirstStatus?: boolean;
  readonly checkConditionGeneration?: boolean;
  readonly kubeconfig?: string;
  readonly context?: string;
}

/** How long a kind's list may take, when there will be another look and when there will not. */
const syncTimeoutMs = { following: 3000, once: 30_000 };
const refreshMs = { least: 100, most: 1000 };

/** `kubeloop status`. */
export async function statusCommand(name: string | undefined, flags: StatusFlags): Promise<void> {
  checkUsage(name, flags);
  const timeout = timeoutOf(flags);
  const { waitForJobs, waitForFirstStatus, checkConditionGeneration } = flags;
  const rules = await readRules(flags.statusRules);
  const options = { rules, waitForJobs, waitForFirstStatus, checkConditionGeneration };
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
      rows = await abortable(look(reader, refs, namespace, options), cutOff.signal);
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
  await pause(Math.min(refreshMs.least, left));
  await Promise.race([changed, pause(Math.min(refreshMs.most, left - refreshMs.least))]);
}

async function look(
  reader: Reader,
  refs: readonly MemberRef[],
  namespace: string,
  options: ComputeOptions,
): Promise<Row[]> {
  const trees = (await observe(reader, refs, namespace, options)).map(async (found) => {
    if (!found.group || found.status === 'Terminating') return [rowOf(found, 0)];
    return (await surveyTree(reader, await survey(reader, found.group, options), options)).rows;
  });
  return (await Promise.all(trees)).flat();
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

/** How long to go on looking. */
function timeoutOf({ wait, watch, timeout }: StatusFlags): number {
  if (timeout === undefined) return wait ? 5 * 60_000 : watch ? Infinity : 0;
  if (!wait && !watch) throw new UsageError('--timeout needs --wait or --watch');
  return parseTimeout(timeout);
}
