import { setImmediate } from 'node:timers/promises';
import { defineController } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { fixedClusters } from 'kubeloop/clusters';
import { expect, test } from 'vitest';
import { fake, gate, member, operate, spread } from './rig.js';

/** Floods one lane with keys through a trigger, and lets the test stop the workers where they are. */
function flood(options, count, key) {
  const state = { started: [] as string[], hold: undefined as Promise<void> | undefined, held: 0 };
  let wake;
  const work = async (name) => {
    state.started.push(name);
    if (!state.hold) return setImmediate();
    state.held++;
    await state.hold;
  };
  const controller = defineController({
    name: 'flood',
    concurrency: 4,
    triggers: [(source) => void (wake = source.wake)],
    reconcile: ({ metadata }) => work(metadata.name),
    gone: () => work('flood'),
    ...options,
  });
  const pour = () => {
    for (let at = 0; at < count; at++) wake({ ...key, name: `key-${at}` });
  };
  return { state, controller, pour };
}

test.each([
  ['cluster', 3],
  ['namespace', 4],
] as const)(
  'with 10,000 keys queued for one %s, a change in another waits behind at most one run for each worker',
  async (fairness, usable) => {
    const [hub, a, b] = await Promise.all([fake(), fake(), fake()]);
    const byCluster = fairness === 'cluster';
    const quiet = byCluster ? b : hub;
    const { state, controller, pour } = flood(
      { for: { kind: ConfigMap, clusters: byCluster ? 'members' : 'hub' }, fairness },
      10_000,
      { cluster: byCluster ? 'a' : '', namespace: 'kube-system' },
    );
    let changes = 0;
    const witness = defineController({
      name: 'witness',
      for: { kind: ConfigMap, clusters: 'all' },
      reconcile: () => {
        changes++;
      },
    });
    const clusters = fixedClusters([member('a', a), member('b', b)]);
    operate(hub, { controllers: [controller, witness], clusters });
    await spread(quiet, 'change', { version: '1' });
    await expect.poll(() => [state.started, changes]).toEqual([['change'], 1]);

    const { open, opened } = gate();
    state.hold = opened;
    pour();
    await expect.poll(() => state.held).toBe(usable);
    const before = state.started.length;
    await spread(quiet, 'change', { version: '2' });
    await expect.poll(() => changes).toBe(2);
    state.hold = undefined;
    open();
    await expect.poll(() => state.started.length).toBeGreaterThan(before + 100);
    const position = state.started.indexOf('change', before) - before;
    expect(position).toBeGreaterThanOrEqual(0);
    expect(position).toBeLessThanOrEqual(1);
  },
);

test('hung clusters do not hold all the workers', async () => {
  const [hub, a, b] = await Promise.all([fake(), fake(), fake()]);
  for (let at = 0; at < 20; at++) await spread(a, `key-${at}`, {});
  const { open, opened } = gate();
  const started: string[] = [];
  const controller = defineController({
    name: 'hang',
    for: { kind: ConfigMap, clusters: 'members' },
    async reconcile(_object, { clusterName }) {
      started.push(clusterName);
      if (clusterName !== 'healthy') await opened;
    },
  });
  const clusters = fixedClusters([member('hung', a), member('hung-too', a), member('healthy', b)]);
  operate(hub, { controllers: [controller], clusters });
  await expect.poll(() => new Set(started).size).toBe(2);
  for (let round = 1; round <= 3; round++) {
    await spread(b, `key-${round}`, {});
    await expect.poll(() => started.filter((it) => it === 'healthy')).toHaveLength(round);
  }
  open();
});
