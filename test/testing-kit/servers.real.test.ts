import { defineResource } from 'kubeloop';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { kubeconfigSecrets } from 'kubeloop/clusters';
import { findCondition } from 'kubeloop/status';
import { startCluster, startFakeCluster, type TestCluster } from 'kubeloop/testing';
import { defineValidatingWebhook } from 'kubeloop/webhook';
import { readFile } from 'node:fs/promises';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { copier, fakeCluster, Note, note, spreader, started, summary, textIn } from './support.js';

describe.each([
  ['in-memory', startFakeCluster],
  ['real', startCluster],
])('on the %s server', (_, start) => {
  let cluster: TestCluster;
  beforeAll(async () => {
    cluster = await start({ crds: [Note] });
  });
  afterAll(() => cluster.stop());

  test('settled sees each edit through, whatever the fault', async () => {
    const operator = await started(copier, cluster);
    const { faults } = operator;
    const mishaps = [
      () => faults.conflict({ subresource: 'status' }),
      () => faults.loseReply({ verb: 'apply' }),
      () => faults.crashAfter({ verb: 'apply' }),
      () => faults.dropWatches(),
      () => faults.expireWatches(),
      () => faults.lagWatches({}, 20),
    ];
    for (const [index, mishap] of [...mishaps, ...mishaps].entries()) {
      faults.clear();
      const fault = mishap();
      await cluster.client.apply(Note, note('a', `text ${index}`));
      await operator.settled();
      expect(typeof fault === 'number' ? fault : fault.hits).toBeGreaterThan(0);
      expect(summary(operator.takeWrites())).toEqual(['apply ConfigMap a', 'patch Note a status']);
      expect(await textIn(cluster, 'a')).toBe(`text ${index}`);
    }
  });

  if (start === startCluster)
    test('a new CRD is backdated, so that no create is held', async () => {
      const { group, version, scope } = Note;
      const Memo = defineResource({ group, version, scope, kind: 'Memo', plural: 'memos' });
      await started({ name: 'memos', controllers: [], resources: [Memo] }, cluster);
      const crd = (await cluster.client.get(CustomResourceDefinition, `memos.${group}`))!;
      const since = Date.parse(findCondition(crd, 'Established')!.lastTransitionTime!);
      expect(since).toBeLessThan(Date.now() - 9000);
    });

  test('a member from a Secret is observed', async () => {
    const hub = await fakeCluster();
    const clusters = kubeconfigSecrets({ namespace: 'default' });
    const operator = await started({ ...spreader, clusters }, hub);
    await hub.client.create(Note, note('b'));
    await hub.client.create(Secret, {
      metadata: { name: 'east', labels: { 'sigs.k8s.io/multicluster-runtime-kubeconfig': 'true' } },
      stringData: { kubeconfig: await readFile(cluster.kubeconfig, 'utf8') },
    });
    await operator.settled();
    expect(operator.writes).toContainEqual(expect.objectContaining({ cluster: 'east', name: 'b' }));
    expect(await textIn(cluster, 'b')).toBe('one');
  });

  test('webhooks are wired, and answer during a restart', async () => {
    const validate = () => Promise.reject(new Error('no more maps'));
    const webhooks = [
      defineValidatingWebhook({ for: ConfigMap, operations: ['CREATE'], validate }),
    ];
    const operator = await started({ name: 'guard', controllers: [], webhooks }, cluster);
    const create = () =>
      cluster.client.create(ConfigMap, { metadata: { generateName: 'x' } }).catch(String);
    // A real server takes a moment to learn of a webhook.
    await expect.poll(create).toEqual(expect.stringContaining('no more maps'));
    const [, refusal] = await Promise.all([operator.restart({ crash: true }), create()]);
    expect(refusal).toContain('no more maps');
  });
});
