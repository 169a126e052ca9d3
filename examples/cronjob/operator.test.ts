import type { Draft } from 'kubeloop';
import { Job } from 'kubeloop/api/batch/v1';
import { findCondition } from 'kubeloop/status';
import { checkEdits, startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { CronJob } from './api.js';
import cronJobs, { scheduledAt } from './operator.js';

const hour = 3_600_000;
const day = 24 * hour;
const jobTemplate = {
  spec: {
    template: {
      spec: { restartPolicy: 'Never', containers: [{ name: 'report', image: 'report' }] },
    },
  },
} as const;

/** Daily, twelve hours from now, so that the real time that a test takes makes nothing due. */
function report(spec: Draft<CronJob>['spec'] = {}) {
  const soon = new Date(Date.now() + day / 2);
  const schedule = `${soon.getUTCMinutes()} ${soon.getUTCHours()} * * *`;
  return { metadata: { name: 'report' }, spec: { schedule, jobTemplate, ...spec } };
}

async function start(spec?: Draft<CronJob>['spec']) {
  const cluster = await startFakeCluster();
  onTestFinished(() => cluster.stop());
  const operator = await startOperator(cronJobs, cluster);
  onTestFinished(() => operator.stop());
  const { client } = cluster;
  await client.create(CronJob, report(spec));
  await operator.settled();
  return {
    client,
    operator,
    jobs: async () => (await client.list(Job)).map(({ metadata }) => metadata.name),
    stored: async () => (await client.get(CronJob, 'report'))!,
    async edit(spec: Draft<CronJob>['spec']) {
      await client.patch(CronJob, 'report', { spec });
      await operator.settled({ retry: false });
    },
    async end(name: string, type: 'Complete' | 'Failed') {
      const status = { conditions: [{ type, status: 'True' }] };
      await client.patch(Job, name, { status }, { subresource: 'status' });
      await operator.settled();
    },
  };
}

test('starts a Job at each time of the schedule, and reports it', async () => {
  const { client, operator, jobs, stored } = await start();
  await operator.advance(11 * hour);
  expect(await jobs()).toEqual([]);
  await operator.advance(day + 2 * hour);
  const [first, second] = await client.list(Job);
  expect((await stored()).status).toMatchObject({
    active: [{ name: first?.metadata.name }, { name: second?.metadata.name }],
    lastScheduleTime: second?.metadata.annotations?.[scheduledAt],
  });
});

test('starts a run once, though it crashes before it has recorded that', async () => {
  const { operator, jobs, stored } = await start();
  const refusal = operator.faults.fail({ subresource: 'status' }, { times: Infinity });
  await operator.advance(day / 2);
  refusal.remove();
  await operator.restart({ crash: true });
  await operator.settled();
  expect([(await jobs()).length, (await stored()).status?.active?.length]).toEqual([1, 1]);
});

test('Forbid waits for the active Job, and then makes up for the latest run only', async () => {
  const { operator, jobs, end } = await start({ concurrencyPolicy: 'Forbid' });
  await operator.advance(4 * day);
  expect(await jobs()).toHaveLength(1);
  await end((await jobs())[0]!, 'Complete');
  expect(await jobs()).toHaveLength(2);
});

test('Replace deletes the active Job, unless the new one is invalid', async () => {
  const { operator, jobs, edit, stored } = await start({ concurrencyPolicy: 'Replace' });
  await operator.advance(day);
  const first = await jobs();
  await operator.advance(day);
  const second = await jobs();
  expect([second.length, second[0] === first[0]]).toEqual([1, false]);

  await edit({ jobTemplate: { metadata: { labels: { team: 'not valid' } } } });
  await operator.advance(day / 2);
  expect(await jobs()).toEqual(second);
  expect(findCondition(await stored(), 'Ready')?.message).toContain('not valid');
});

test('after a suspension, skips a run that is past its deadline', async () => {
  const { operator, jobs, edit } = await start({ suspend: true, startingDeadlineSeconds: 60 });
  await operator.advance(day);
  await edit({ suspend: false });
  expect(await jobs()).toEqual([]);
  await operator.advance(day);
  expect(await jobs()).toHaveLength(1);
});

test('keeps the newest Jobs that have ended, and does not repeat one that it deleted', async () => {
  const limits = { successfulJobsHistoryLimit: 1, failedJobsHistoryLimit: 0 };
  const { operator, jobs, end, stored } = await start(limits);
  await operator.advance(3 * day);
  const [first, second, third] = await jobs();
  await end(first!, 'Complete');
  await end(second!, 'Complete');
  await end(third!, 'Failed');
  expect(await jobs()).toEqual([second]);
  expect(findCondition(await stored(), 'Ready')?.status).toBe('True');
});

test('the webhooks fill in defaults, and refuse a long name and a bad schedule', async () => {
  const { client, stored, edit } = await start();
  expect((await stored()).spec).toMatchObject({
    concurrencyPolicy: 'Allow',
    suspend: false,
    successfulJobsHistoryLimit: 3,
    failedJobsHistoryLimit: 1,
  });
  const metadata = { name: 'a'.repeat(53) };
  await expect(client.create(CronJob, { ...report(), metadata })).rejects.toThrow('at most 52');
  for (const schedule of [
    '',
    'daily',
    '* * * * * *',
    '61 * * * *',
    '0 0 30 2 *',
    '2099-01-01T00:00:00',
  ])
    await expect(edit({ schedule })).rejects.toThrow('spec.schedule must be');
});

test('follows every edit', async () => {
  const { compared } = await checkEdits({
    operator: cronJobs,
    kind: CronJob,
    sample: report(),
    maxEdits: 9,
  });
  expect(compared.length).toBeGreaterThan(5);
}, 180_000);
