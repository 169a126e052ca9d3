import { defineController, defineOperator, type Context } from 'kubeloop';
import { Job } from 'kubeloop/api/batch/v1';
import { formatTime, isConditionTrue } from 'kubeloop/status';
import { CronJob } from './api.js';
import { timesAround } from './schedule.js';
import { defaulting, validation } from './webhooks.js';

export const scheduledAt = 'batch.tutorial.kubebuilder.io/scheduled-at';

/** 0 if someone has removed or damaged the annotation. */
const timeOf = ({ metadata }: Job) => Date.parse(metadata.annotations?.[scheduledAt] ?? '') || 0;
const hasSucceeded = (job: Job) => isConditionTrue(job, 'Complete');
const hasFailed = (job: Job) => isConditionTrue(job, 'Failed');
const isActive = (job: Job) => !hasSucceeded(job) && !hasFailed(job);
const ownersOf = ({ metadata }: Job) =>
  (metadata.ownerReferences ?? []).filter((it) => it.controller).map((it) => it.uid);

/** Oldest first. The read also wakes the CronJob when one of them ends. */
async function jobsOf({ metadata: { namespace, uid } }: CronJob, ctx: Context<CronJob>) {
  const jobs = await ctx.list(Job, { namespace, index: { owner: uid } });
  return jobs.toSorted((a, b) => timeOf(a) - timeOf(b));
}

/** Of the runs that were missed, as while the operator was down, only the latest is made up for. */
async function startIfDue(cronJob: CronJob, ctx: Context<CronJob>) {
  const { metadata, spec } = cronJob;
  const now = ctx.now();
  const { latest, next } = timesAround(spec.schedule, now);
  ctx.requeueAfter(next.getTime() - now.getTime());

  const jobs = await jobsOf(cronJob, ctx);
  const since = Math.max(lastTimeOf(cronJob, jobs), Date.parse(metadata.creationTimestamp));
  if (!latest || latest.getTime() <= since) return;
  const secondsLate = Math.floor((now.getTime() - latest.getTime()) / 1000);
  if (secondsLate > (spec.startingDeadlineSeconds ?? Infinity))
    return ctx.event('Warning', 'MissedSchedule', `it is too late for ${formatTime(latest)}`);
  const active = jobs.filter(isActive);
  if (spec.concurrencyPolicy === 'Forbid' && active.length > 0) return;

  const { labels, annotations } = spec.jobTemplate.metadata ?? {};
  const job = {
    // The name follows from the time, so that no crash or second replica starts a run twice.
    metadata: {
      name: `${metadata.name}-${latest.getTime() / 1000}`,
      labels,
      annotations: { ...annotations, [scheduledAt]: formatTime(latest) },
    },
    spec: spec.jobTemplate.spec,
  };
  if (spec.concurrencyPolicy === 'Replace' && active.length > 0) {
    // A template that the server refuses must not end a Job that works.
    await ctx.create(Job, job, { dryRun: true });
    for (const old of active) await ctx.delete(Job, old);
  }
  await ctx.create(Job, job);
}

/** The status remembers a Job that has been deleted, and a Job one that the status lost in a crash. */
function lastTimeOf({ status }: CronJob, jobs: readonly Job[]) {
  return Math.max(Date.parse(status?.lastScheduleTime ?? '') || 0, ...jobs.slice(-1).map(timeOf));
}

async function reportAndTidy(cronJob: CronJob, ctx: Context<CronJob>) {
  const jobs = await jobsOf(cronJob, ctx);
  const last = lastTimeOf(cronJob, jobs);
  // First, since a deleted Job may be the only record of its run.
  await ctx.status({
    active: jobs
      .filter(isActive)
      .map(({ apiVersion, kind, metadata: { namespace, name, uid } }) => ({
        apiVersion,
        kind,
        namespace,
        name,
        uid,
      })),
    lastScheduleTime: last ? formatTime(new Date(last)) : null,
  });
  const beyond = (limit = Infinity, ended: Job[]) => ended.toReversed().slice(limit);
  const { successfulJobsHistoryLimit, failedJobsHistoryLimit } = cronJob.spec;
  for (const job of [
    ...beyond(successfulJobsHistoryLimit, jobs.filter(hasSucceeded)),
    ...beyond(failedJobsHistoryLimit, jobs.filter(hasFailed)),
  ])
    await ctx.delete(Job, job);
}

const cronJobs = defineController({
  name: 'cronjobs',
  for: CronJob,
  uses: [{ kind: Job, indexes: { owner: ownersOf } }],
  conditions: 'standard',
  async reconcile(cronJob, ctx) {
    try {
      if (!cronJob.spec.suspend) await startIfDue(cronJob, ctx);
    } finally {
      await reportAndTidy(cronJob, ctx);
    }
  },
});

export default defineOperator({
  name: 'cronjob',
  controllers: [cronJobs],
  webhooks: [defaulting, validation],
});
