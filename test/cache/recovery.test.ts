import { defineController, defineOperator } from 'kubeloop';
import { ConfigMap, ServiceAccount } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';

test('once the server answers again, a read waits for its cache and gets no error of the outage', async () => {
  const cluster = await startFakeCluster();
  onTestFinished(() => cluster.stop());
  const answers: unknown[] = [];
  const controller = defineController({
    name: 'reader',
    for: { kind: ServiceAccount, labels: 'reader' },
    uses: [ConfigMap],
    reconcile: (_, ctx) =>
      ctx.get(ConfigMap, 'x').then(
        () => answers.push('read'),
        (error) => answers.push(error.message),
      ),
  });
  const operator = await startOperator(
    defineOperator({ name: 'op', controllers: [controller] }),
    cluster,
  );
  onTestFinished(() => operator.stop());
  const outage = operator.faults.disconnect('');
  await operator.settled({ retry: false });
  await cluster.client.create(ServiceAccount, { metadata: { name: 'a', labels: { reader: '' } } });
  operator.faults.delay({ verb: 'list', kind: ConfigMap }, 500);
  outage.remove();
  await expect.poll(() => answers).not.toEqual([]);
  expect(answers).toEqual(['read']);
});
