// The agent's work. Each Work of the hub is copied into a Secret in the member, and that record is what
// is reconciled, so that drift is repaired while the hub is away, also after a restart. A run:
//
// 1. reads the Work if the hub is there, and brings the record up to date;
// 2. carries out the record's order (`carry-out.ts`);
// 3. reports in the Work's status, if that would change.
//
// It guarantees:
// - A Work that is gone takes its record with it, and nothing else.
// - A copy is deleted or released only if the hub's operator has just confirmed that order
//   (`challenge.ts`), and the hub's API server still has it.
// - A Work that has gone back in time writes nothing until the operator has confirmed it.

import { isDeepStrictEqual } from 'node:util';
import { Job } from '../../../api/batch/v1.js';
import { Secret } from '../../../api/core/v1.js';
import {
  defineController,
  isNotFound,
  type BaseContext,
  type Controller,
  type ObjectKey,
} from '../../../index.js';
import { messageOf, tolerateConflict } from '../../shared.js';
import { managed } from '../api/names.js';
import { Work, workLabels, type WorkStatus } from '../api/work.js';
import type { AgentSettings } from '../pull/agent-settings.js';
import { copyOf } from '../rules/json.js';
import { isAnswered } from '../rules/work.js';
import { JobEndings } from '../sync/job-runs.js';
import { carryOut } from './carry-out.js';
import { challengeFor } from './challenge.js';
import { hubName, readHubState } from './hub.js';
import { isRecordOf, recordFor, recordIn, storeRecord, type OrderRecord } from './record.js';

export function ordersController(namespace: string, settings: AgentSettings): Controller {
  const works = { kind: Work, clusters: 'members', namespaces: [settings.namespace] } as const;
  const copies = { clusters: 'hub', labels: managed, cache: 'full' } as const;
  const endings = new JobEndings();

  /** The Work, `undefined` if the hub has none, or the reason why that is not known. */
  async function readWork(ctx: BaseContext, name: string) {
    const state = await readHubState(ctx);
    if (state !== 'there') return state;
    const reading = ctx.cluster(hubName).get(Work, { namespace: settings.namespace, name });
    return reading.catch(() => 'away' as const);
  }

  return defineController({
    // The field manager of the copies has `/sync-` in its name, like the hub's.
    name: 'sync-orders',
    revision: `${settings.namespace} ${settings.member} ${settings.clusterId}`,
    for: {
      kind: Secret,
      namespaces: [namespace],
      labels: workLabels.order,
      cache: 'full',
      readOnly: true,
    },
    uses: [
      // The records are written through this entry too. One of their own would refuse a copy in their namespace.
      { ...copies, kind: Secret },
      { ...works, subresources: ['status'] },
      { ...copies, kind: 'dynamic' },
    ],
    watches: [
      { ...works, wakeOn: () => false, keys: ({ metadata: { name } }) => [{ namespace, name }] },
      { ...copies, kind: Job, wakeOn: () => false, keys: (job) => (endings.note(job), []) },
    ],
    concurrency: 32,
    backoff: { first: 250, max: 60_000 },
    async reconcile(secret, ctx) {
      const key = { namespace, name: secret.metadata.name };
      const found = await readWork(ctx, key.name);
      if (found === 'connecting') return;
      if (found === undefined) return ctx.delete(Secret, secret);
      const work = found === 'away' ? undefined : found;
      const stored = recordIn(secret);
      const taken = work ? await takeOrder(ctx, key, work, stored, true) : stored;
      if (!taken) return;
      const challenge = taken.isDoubted ? challengeFor(ctx, taken.spec) : undefined;
      const record = { ...taken, isDoubted: challenge !== undefined };
      const outcome = await carryOut({ ctx, settings, record, work, endings });
      const { status, jobRun = record.jobRun, failure } = outcome;
      if (jobRun !== taken.jobRun || (taken.isDoubted && !challenge))
        await storeRecord(ctx, key, { ...record, jobRun }, true);
      if (work && status) await report(ctx, work, { challenge, ...status });
      if (failure) throw failure;
    },
    async gone({ name }, ctx) {
      const work = await readWork(ctx, name);
      if (typeof work === 'object')
        await takeOrder(ctx, { namespace, name }, work, undefined, false);
      // This keeps the key, so that the hub's return or the Work's next order wakes it.
      if (work !== undefined) ctx.requeueAfter(60_000);
    },
  });
}

/** The record of the Work's present order. There is none while the hub is halfway through giving it. */
async function takeOrder(
  ctx: BaseContext,
  key: Required<ObjectKey>,
  work: Work,
  stored: OrderRecord | undefined,
  exists: boolean,
): Promise<OrderRecord | undefined> {
  if (stored && isRecordOf(stored, work)) return stored;
  try {
    const record = await recordFor(ctx, work, stored);
    if (record) await storeRecord(ctx, key, record, exists);
    return record;
  } catch (error) {
    const message = `The agent cannot take its order: ${messageOf(error)}`;
    await report(ctx, work, { code: 'UpdateFailed', message, copy: work.status?.copy });
    throw error;
  }
}

async function report(ctx: BaseContext, work: Work, found: WorkStatus): Promise<void> {
  const wrote = found.wrote ?? (isAnswered(work) ? work.status?.wrote : undefined);
  const status = copyOf({ ...found, wrote, observedGeneration: work.metadata.generation });
  if (isDeepStrictEqual(status, work.status)) return;
  const writing = ctx.cluster(hubName).update(Work, { ...work, status }, { subresource: 'status' });
  await writing.catch((error: unknown) => {
    if (!isNotFound(error)) tolerateConflict(ctx, error, work);
  });
}
