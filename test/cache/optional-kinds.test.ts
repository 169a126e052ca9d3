import { defineController, defineOperator, defineResource } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startFakeCluster } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { background } from '../support/operators.js';

const names = { group: 'example.com', version: 'v1', scope: 'Namespaced' } as const;
const Absent = defineResource({ ...names, kind: 'Absent', plural: 'absents' });

test('a used kind that is not installed is an error only once something reads it', async () => {
  const { client, connection, stop } = await startFakeCluster();
  onTestFinished(stop);
  const reader = defineController({
    name: 'reader',
    for: ConfigMap,
    uses: [Absent],
    async reconcile(_object, ctx) {
      await ctx.list(Absent);
    },
  });
  const operator = background(defineOperator({ name: 'test', controllers: [reader] }), {
    connection,
  });
  onTestFinished(() => operator.stop());
  await expect.poll(() => operator.lines.map(({ msg }) => msg)).toContain('the caches are synced');
  expect(operator.errors()).toEqual([]);
  await client.create(ConfigMap, { metadata: { name: 'a' } });
  await expect
    .poll(operator.errors)
    .toMatchObject([{ msg: expect.stringContaining('is not installed') }]);
});
