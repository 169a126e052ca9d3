import { isConflict, isTooManyRequests } from 'kubeloop';
import { StatefulSet } from 'kubeloop/api/apps/v1';
import { Pod } from 'kubeloop/api/core/v1';
import { PodDisruptionBudget } from 'kubeloop/api/policy/v1';
import { beforeEach, expect, test } from 'vitest';
import { labels, workload } from '../objects.js';

export function evictions(site) {
  const uidOf = async (name) => (await site.client.get(Pod, name)).metadata.uid;
  const set = async (name, outcome) => {
    site.standIns.set(Pod, { namespace: site.namespace, name }, outcome);
    await site.settled();
  };

  beforeEach(async () => {
    await site.client.create(StatefulSet, workload({ replicas: 3 }));
    const spec = { selector: { matchLabels: labels }, maxUnavailable: 1 };
    await site.client.create(PodDisruptionBudget, { metadata: { name: 'a' }, spec });
    await site.settled();
  });

  test('a budget refuses at once while another Pod is down, and allows once it is back', async () => {
    const before = await uidOf('a-0');
    await set('a-1', 'running');
    const error = await site.client.evict('a-0').catch((it) => it);
    expect(isTooManyRequests(error)).toBe(true);
    expect(error.message).toMatch(/^cannot evict Pod .*would violate the pod's disruption budget/);
    expect(error.causes[0].message).toBe(
      'The disruption budget a needs 2 healthy pods and has 2 currently',
    );
    expect(await site.client.evict('a-1')).toBe(true);
    await set('a-1', 'ready');
    expect(await site.client.evict('a-0', { dryRun: true })).toBe(true);
    await site.settled();
    expect(await uidOf('a-0')).toBe(before);
    expect(await site.client.evict('a-0')).toBe(true);
    await site.settled();
    expect(await uidOf('a-0')).not.toBe(before);
    expect((await site.client.get(PodDisruptionBudget, 'a')).status.disruptionsAllowed).toBe(1);
  });

  test('a missing Pod gives false, and an object stands for that Pod and not its successor', async () => {
    expect(await site.client.evict('b')).toBe(false);
    const first = await site.client.get(Pod, 'a-2');
    expect(await site.client.evict(first)).toBe(true);
    await site.settled();
    const second = await uidOf('a-2');
    expect(isConflict(await site.client.evict(first).catch((it) => it))).toBe(true);
    expect(await uidOf('a-2')).toBe(second);
  });
}
