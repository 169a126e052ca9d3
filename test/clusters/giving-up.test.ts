import { defineController, defineOperator } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';

test.each(['list', 'create'] as const)(
  'a signal gives up a %s that hangs in a member',
  async (verb) => {
    const [hub, east] = await Promise.all([startFakeCluster(), startFakeCluster()]);
    const patience = new AbortController();
    const errors: unknown[] = [];
    const controller = defineController({
      name: 'copy',
      for: ConfigMap,
      uses: [{ kind: ConfigMap, clusters: 'members' }],
      async reconcile({ metadata: { name } }, ctx) {
        const member = ctx.cluster('east', { signal: patience.signal });
        try {
          await member.get(ConfigMap, name);
          await member.create(ConfigMap, { metadata: { name } }, { owner: false });
        } catch (error) {
          errors.push(error);
        }
      },
    });
    const operator = await startOperator(
      defineOperator({ name: 'copy', controllers: [controller] }),
      hub,
      { members: { east } },
    );
    onTestFinished(async () => {
      await operator.stop();
      await Promise.all([hub.stop(), east.stop()]);
    });
    const hang = operator.faults.delay({ verb, cluster: 'east' }, Infinity);
    await hub.client.create(ConfigMap, { metadata: { name: 'a' } });
    await expect.poll(() => hang.hits).toBeGreaterThan(0);
    patience.abort(new Error('enough'));
    await expect.poll(() => String(errors.at(-1))).toContain('enough');
    await expect.poll(() => operator.failures).toMatchObject([{ name: 'a' }]);
  },
);
