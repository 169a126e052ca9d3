import { Job } from '../../api/batch/v1.js';
import { Pod } from '../../api/core/v1.js';
import { defineController } from '../../definition/define-controller.js';
import { formatTime } from '../../objects/conditions.js';
import { conditionOf, hasEnded, keepingOthers } from '../node/pod-status.js';
import { writeStatus } from '../node/write-status.js';
import { count, createPod, deletePods, podsOf, range } from './pods.js';

const success = { types: ['SuccessCriteriaMet', 'Complete'], reason: 'CompletionsReached' };
const failure = {
  types: ['FailureTarget', 'Failed'],
  reason: 'BackoffLimitExceeded',
  message: 'Job has reached the specified backoff limit',
};
const ownTypes = [...success.types, ...failure.types, 'Suspended'];

const hasSucceeded = ({ status }: Pod): boolean => status?.phase === 'Succeeded';
const hasFailed = ({ status }: Pod): boolean => status?.phase === 'Failed';

/** A Job fails with its first failed Pod, since another try would end alike. */
export const jobs = defineController({
  name: 'jobs',
  for: { kind: Job, clusters: 'all' },
  uses: [Pod],
  async reconcile(job, ctx) {
    if (job.status?.conditions?.some(({ type }) => type === 'Complete' || type === 'Failed'))
      return;
    const { parallelism = 1, completions = parallelism, suspend } = job.spec!;
    const pods = await podsOf(Job, job, ctx);
    const active = pods.filter((pod) => !hasEnded(pod));
    const succeeded = pods.filter(hasSucceeded).length;
    const end = pods.some(hasFailed) ? failure : succeeded >= completions ? success : undefined;
    if (suspend || end) await deletePods(active, ctx);
    else {
      for (const i of range(Math.min(completions, succeeded + parallelism)))
        await createPod(job, `${job.metadata.name}-${i}`, {}, ctx);
    }

    const now = formatTime(new Date());
    const { types, ...details } = end ?? {
      types: suspend ? ['Suspended'] : [],
      reason: 'JobSuspended',
    };
    const own = types.map((it) => conditionOf(job, it, true, details));
    const conditions = keepingOthers(job, own, ownTypes);
    const status = {
      startTime: job.status?.startTime ?? (suspend && !end ? null : now),
      completionTime: end === success ? now : null,
      active: end ? null : count(active),
      // A server lets neither count go down.
      succeeded: Math.max(succeeded, job.status?.succeeded ?? 0) || null,
      failed: count(pods, hasFailed),
      conditions: conditions.length > 0 ? conditions : null,
    };
    await writeStatus(ctx, status);
  },
});
