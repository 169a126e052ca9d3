import { defineController, defineOperator } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { checkConvergence, ConvergenceError } from 'kubeloop/testing';
import { defineValidatingWebhook } from 'kubeloop/webhook';
import { describe, expect, test } from 'vitest';
import { copier, Note, note, operatorOf } from './support.js';

const others = ['crash', 'lag', 'unseen', 'faults'];

async function editAndDelete({ client, settled }) {
  for (const name of ['a', 'b']) await client.create(Note, note(name));
  await settled();
  await client.patch(Note, 'a', { spec: { text: 'two' } });
  await client.delete(Note, 'b');
}

/** The runs that did not converge, of the restores and replacements alone. */
async function check(options) {
  const result = await checkConvergence({
    scenario: editAndDelete,
    skip: others,
    ...options,
  }).catch((error) => (error instanceof ConvergenceError ? error : Promise.reject(error)));
  const { runs } = result.report ?? result;
  const failed = runs.filter(({ outcome }) => outcome !== 'converged');
  return { runs, failed, ids: failed.map(({ id }) => id), message: result.message };
}

describe.concurrent('catches', () => {
  test('a status that is the only record of a child', async ({ expect }) => {
    const operator = operatorOf(async ({ metadata: { name }, status }, ctx) => {
      if (status?.child) return;
      await ctx.create(ConfigMap, { metadata: { name } });
      await ctx.status({ child: name });
    });
    const { ids, message } = await check({ operator });
    // With this seed, the restore after step 2 brings the child only once the operator has run.
    expect(ids).toEqual(['restore-no-status-1']);
    expect(message).toMatch(/status-1 \(a restore from backup after step 1.*\n.*already exists/);
    expect(message).toMatch(/fault: the operator is down, and a restore brings .*Note default\/a/);
    expect(message).toContain("leave it out with { skip: ['restore-no-status'] }");
    const { runs } = await check({ operator, skip: [...others, 'restore-no-status', 'restore-1'] });
    expect(runs.map(({ id }) => id)).toEqual(['clean', 'restore-2']);
  });

  test('trust that a generation never goes back', async ({ expect }) => {
    const operator = operatorOf(async ({ metadata: { name, generation }, spec, status }, ctx) => {
      if (Number(status?.at) >= generation!) return;
      await ctx.apply(ConfigMap, { metadata: { name }, data: spec });
      await ctx.status({ at: String(generation) });
    });
    const { failed } = await check({
      operator,
      exempt: [{ kind: Note, fields: ['/status/at'] }],
      async scenario(world) {
        await editAndDelete(world);
        await world.settled();
        await world.client.patch(Note, 'a', { spec: { text: 'three' } });
      },
    });
    const problems = ['ConfigMap default/a: /data/text is "two", not "three"'];
    expect(failed).toMatchObject([{ id: 'restore-2', outcome: 'differs', problems }]);
  });

  test('an effect outside that a lost status repeats', async ({ expect }) => {
    const { failed } = await check({
      outside: () => ({ buckets: [] }),
      operator: ({ outside }) =>
        operatorOf(async ({ status }, ctx) => {
          if (status?.sent) return;
          outside.buckets.push('bucket');
          await ctx.status({ sent: true });
        }),
      scenario: ({ client }) => client.create(Note, note('a')),
    });
    const problems = ['the state outside: /buckets is ["bucket","bucket"], not ["bucket"]'];
    expect(failed).toMatchObject([{ id: 'restore-no-status-1', problems }]);
  });

  test('an annotation that is the only record of a child', async ({ expect }) => {
    const operator = operatorOf(
      async (object, ctx) => {
        const name = `${object.metadata.name}-${object.spec.text}`;
        const last = object.metadata.annotations?.last;
        if (last && last !== name) await ctx.delete(ConfigMap, last);
        await ctx.apply(ConfigMap, { metadata: { name } });
        if (last !== name)
          await ctx.patch(Note, object, { metadata: { annotations: { last: name } } });
      },
      { for: { kind: Note, wakeOn: 'generation' } },
    );
    const { failed, message } = await check({ operator, skip: [...others, 'restore'] });
    expect(failed[0]).toMatchObject({
      id: 'replace-1',
      problems: ['ConfigMap default/a-one is extra'],
    });
    expect(message).toContain('fault: Note default/a is replaced, and loses last');
  });
});

describe.concurrent('passes', () => {
  const finalizer = { name: 'kit.example.com/note', cleanup() {} };

  test('children of every sort, with a webhook that guards their parents', async ({ expect }) => {
    const { controllers } = operatorOf(
      async ({ metadata: { name, uid }, spec: { text } }, ctx) => {
        const data = { [text]: uid };
        await ctx.apply(ConfigMap, { metadata: { name }, data });
        await ctx.apply(ConfigMap, { metadata: { name: `${name}-${text}` } });
        await ctx.apply(ConfigMap, { metadata: { name: uid }, data });
        await ctx.apply(ConfigMap, { metadata: { name: `${name}-kept` } }, { onDelete: 'keep' });
        await ctx.cluster('east').apply(ConfigMap, { metadata: { name }, data });
        if (!(await ctx.get(Secret, name))) await ctx.create(Secret, { metadata: { name } });
        await ctx.status({ text });
      },
      { uses: [ConfigMap, Secret], prune: true, finalizer },
    );
    const guard = defineValidatingWebhook({
      for: Note,
      operations: ['DELETE'],
      validate({ metadata }) {
        if (metadata.name === 'a') throw new Error('it must stay');
      },
    });
    const { runs, failed } = await check({
      operator: { name: 'kit', controllers, webhooks: [guard] },
      members: { east: {} },
    });
    expect(failed).toEqual([]);
    expect(runs.map(({ id }) => id).join(' ')).toBe(
      'clean restore-1 restore-2 restore-no-status-1 restore-no-status-2 replace-1 replace-2',
    );
    expect(runs.flatMap(({ steps }) => steps).join()).toContain('once it has run, the restore');
    expect(runs.at(-1).steps.join()).toMatch(/replaced, and loses kubeloop.dev\/children-.*\/note/);
  });

  test("a status that a stand-in wrote, and the stand-in's own children", async ({ expect }) => {
    const deployments = defineController({
      name: 'deployments',
      for: Deployment,
      uses: [Secret],
      async reconcile({ metadata: { name, generation } }, ctx) {
        await ctx.apply(Secret, { metadata: { name } });
        await ctx.status({ observedGeneration: generation, replicas: 1, readyReplicas: 1 });
      },
    });
    const operator = operatorOf(
      async ({ metadata: { uid }, spec: { text } }, ctx) => {
        const labels = { app: 'note' };
        const containers = [{ name: 'main', image: text }];
        await ctx.apply(Deployment, {
          metadata: { name: uid },
          spec: {
            selector: { matchLabels: labels },
            template: { metadata: { labels }, spec: { containers } },
          },
        });
        await ctx.status({ sent: (await ctx.get(Deployment, uid))?.status?.readyReplicas === 1 });
      },
      { uses: [Deployment] },
    );
    const standIns = [defineOperator({ name: 'workloads', controllers: [deployments] })];
    expect((await check({ operator, standIns })).failed).toEqual([]);
  });

  test('state outside that is found by a UID, and says so', async ({ expect }) => {
    const { runs, failed } = await check({
      outside: () => new Set(),
      observe: ({ outside }) => outside.size,
      operator: ({ outside }) => operatorOf(async ({ metadata }) => void outside.add(metadata.uid)),
    });
    expect(failed).toEqual([]);
    expect(runs[1].steps.join()).toContain('the state outside is not compared');
  });

  test('a scenario that holds on to an old UID, as inconclusive', async ({ expect }) => {
    const { failed, message } = await check({
      operator: copier,
      only: 'restore-1',
      async scenario({ client, settled }) {
        const created = await client.create(Note, note('a'));
        await settled();
        await client.delete(Note, created);
      },
    });
    expect([failed, message]).toMatchObject([[{ outcome: 'inconclusive' }], undefined]);
  });
});

test('a name in skip that no run could have is refused', async () => {
  await expect(check({ operator: copier, skip: ['restores'] })).rejects.toThrow('skip must list');
});
