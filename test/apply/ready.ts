import { defineController } from 'kubeloop';
import { Deployment, StatefulSet } from 'kubeloop/api/apps/v1';
import { Job } from 'kubeloop/api/batch/v1';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { Parent, rolledOut, workload, world } from './world.js';

const web = { metadata: { name: 'web' }, ...workload() };
const after = { metadata: { name: 'after' } };

/** Starts an operator with one parent. */
async function started(kinds, reconcile, options = {}) {
  const place = await world();
  const { client } = place;
  await client.create(Parent, { metadata: { name: 'parent' }, spec: {} });
  const operator = await place.start(kinds, reconcile, options);
  const settle = () => operator.settled({ retry: false });
  await settle();
  return {
    ...place,
    operator,
    settle,
    names: async () =>
      (await client.list(ConfigMap, { namespace: place.namespace })).map((it) => it.metadata.name),
    setStatus: (kind, name, status) =>
      client.patch(kind, name, { status }, { subresource: 'status' }).then(settle),
  };
}

export function ready() {
  test('a run waits with no error or timer, and a change of status that wakeOn hides lets it go on', async () => {
    let runs = 0;
    const { operator, names, setStatus } = await started(
      [],
      async (_parent, ctx) => {
        runs++;
        const { status } = await ctx.ready(await ctx.apply(Deployment, web));
        await ctx.apply(ConfigMap, { metadata: { name: `ready-${status.readyReplicas}` } });
      },
      {
        uses: [{ kind: Deployment, wakeOn: 'generation' }, ConfigMap],
        onError: () => void (runs = -Infinity),
      },
    );
    const before = runs;
    await operator.advance(3_600_000);
    expect([runs, await names(), await operator.errors()]).toEqual([before, [], []]);
    expect(before).toBeGreaterThan(0);
    expect(operator.logs.filter(({ level }) => level === 'error')).toEqual([]);
    await setStatus(Deployment, 'web', rolledOut());
    expect(await names()).toEqual(['ready-1']);
  });

  test.each([
    ['swallowed', () => {}],
    ['wrapped', (cause) => Promise.reject(new Error('wrapped', { cause }))],
  ])('a waiting run prunes nothing, though its throw is %s', async (_how, handle) => {
    const { client, operator, names, settle, setStatus } = await started(
      [Deployment, ConfigMap],
      async ({ spec }, ctx) => {
        if (!spec.next) return ctx.apply(ConfigMap, { metadata: { name: 'old' } });
        await ctx.ready([await ctx.apply(Deployment, web)]).catch(handle);
      },
      { prune: true },
    );
    await client.patch(Parent, 'parent', { spec: { next: true } }).then(settle);
    expect([await names(), await operator.errors()]).toEqual([['old'], []]);
    await setStatus(Deployment, 'web', rolledOut());
    expect(await names()).toEqual([]);
  });

  test('a forgotten failure is not hidden by the wait', async () => {
    const { operator } = await started([ConfigMap], async (_parent, ctx) => {
      void ctx.apply(ConfigMap, { metadata: { name: 'Bad_Name' } });
      await ctx.ready(undefined);
    });
    expect(await operator.errors()).toEqual([expect.stringContaining('Bad_Name')]);
  });

  test('a Job must have ended, and its failure fails the run with its message', async () => {
    const job = { template: workload({ restartPolicy: 'Never' }).spec.template };
    const { operator, names, setStatus, namespace } = await started(
      [Job, ConfigMap],
      async (_parent, ctx) => {
        await ctx.ready(await ctx.apply(Job, { metadata: { name: 'migrate' }, spec: job }));
        await ctx.apply(ConfigMap, after);
      },
    );
    await setStatus(Job, 'migrate', { startTime: '2026-01-01T00:00:00Z', active: 1 });
    expect([await names(), await operator.errors()]).toEqual([[], []]);
    const conditions = ['FailureTarget', 'Failed'].map((type) => ({ type, status: 'True' }));
    await setStatus(Job, 'migrate', { active: 0, failed: 1, conditions });
    expect(await operator.errors()).toEqual([
      `Job ${namespace}/migrate has failed: Job Failed. failed: 1/1`,
    ]);
  });

  test('a StatefulSet that is updated by deleting its Pods must have them ready', async () => {
    const { names, setStatus } = await started([StatefulSet, ConfigMap], async (_parent, ctx) => {
      const set = workload({}, { serviceName: 'web', updateStrategy: { type: 'OnDelete' } });
      await ctx.ready(await ctx.apply(StatefulSet, { ...web, ...set }));
      await ctx.apply(ConfigMap, after);
    });
    await setStatus(StatefulSet, 'web', { observedGeneration: 1, replicas: 1 });
    expect(await names()).toEqual([]);
    await setStatus(StatefulSet, 'web', { readyReplicas: 1 });
    expect(await names()).toEqual(['after']);
  });

  test('a deadline counts from each new generation, and the run recovers after it', async () => {
    const { client, operator, settle, setStatus } = await started(
      [Deployment],
      async ({ spec }, ctx) => {
        const stated = { ...web, ...workload({}, {}, { image: spec.image ?? 'a' }) };
        await ctx.ready(await ctx.apply(Deployment, stated), { deadline: 60_000 });
      },
    );
    await operator.advance(50_000);
    await client.patch(Parent, 'parent', { spec: { image: 'b' } }).then(settle);
    await operator.advance(50_000);
    expect(await operator.errors()).toEqual([]);
    await operator.advance(10_000);
    expect(await operator.errors()).toEqual([
      expect.stringMatching(/web is not ready after 1m.*: Replicas: 0\/1/),
    ]);
    await setStatus(Deployment, 'web', rolledOut(2));
    expect(await operator.errors()).toEqual([]);
  });

  test('a clean-up that waits for a missing object keeps its finalizer', async () => {
    const cleanup = async (_parent, ctx) => ctx.ready(await ctx.get(Secret, 'permit'));
    const { client, operator, settle, namespace } = await started([Secret], () => {}, {
      finalizer: { name: 'example.com/permit', cleanup },
    });
    await client.delete(Parent, 'parent').then(settle);
    expect(await client.get(Parent, 'parent')).toBeDefined();
    expect(await operator.errors()).toEqual([]);
    await client.create(Secret, { metadata: { namespace, name: 'permit' } }).then(settle);
    expect(await client.get(Parent, 'parent')).toBeUndefined();
  });

  test('a controller that a waiting run has started runs', async () => {
    const maker = defineController({
      name: 'maker',
      for: { kind: Parent, labels: 'make' },
      uses: [Secret],
      reconcile: (_parent, ctx) => ctx.apply(Secret, { metadata: { name: 'made' } }),
    });
    const { client, names, settle } = await started([Secret, ConfigMap], async (_parent, ctx) => {
      ctx.start(maker);
      await ctx.ready(await ctx.get(Secret, 'made'));
      await ctx.apply(ConfigMap, after);
    });
    await client.patch(Parent, 'parent', { metadata: { labels: { make: '' } } }).then(settle);
    expect(await names()).toEqual(['after']);
  });

  test('a promise in place of an object is refused', async () => {
    const { operator } = await started([Deployment], (_parent, ctx) =>
      ctx.ready(ctx.apply(Deployment, web)),
    );
    expect(await operator.errors()).toEqual(['ctx.ready was given a promise; await it first']);
  });
}
