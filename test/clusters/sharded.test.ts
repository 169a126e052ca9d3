import { defineController } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { fixedClusters } from 'kubeloop/clusters';
import { expect, test } from 'vitest';
import { fake, member, operate } from './rig.js';

test("a watch in a member wakes the hub's keys in the replicas that do not have that member", async () => {
  const [hub, east] = await Promise.all([fake(), fake()]);
  const names = 'a b c d e f g h'.split(' ');
  const runs = new Map<string, string>();
  const start = (identity) => {
    const controller = defineController({
      name: 'watcher',
      for: { kind: ConfigMap, labels: 'watched' },
      watches: [{ kind: ConfigMap, clusters: 'members', keys: ({ metadata }) => [metadata] }],
      reconcile: ({ metadata }) => void runs.set(metadata.name, identity),
    });
    const clusters = fixedClusters([member('east', east)]);
    return operate(hub, { controllers: [controller], clusters }, { shard: { identity } });
  };
  const announces = ({ logs }, members) =>
    expect
      .poll(() => logs.findLast((line) => line.members))
      .toMatchObject({ members, waitingFor: [] });
  const replicas = [start('one')];
  await announces(replicas[0]!, ['one']);
  replicas.push(start('two'));
  for (const replica of replicas) await announces(replica, ['one', 'two']);
  for (const name of names)
    await hub.client.create(ConfigMap, { metadata: { name, labels: { watched: '' } } });
  await expect.poll(() => runs.size).toBe(names.length);

  runs.clear();
  for (const name of names) await east.client.create(ConfigMap, { metadata: { name } });
  await expect.poll(() => [...runs.keys()].sort()).toEqual(names);
  expect(new Set(runs.values())).toEqual(new Set(['one', 'two']));
  await Promise.all(replicas.map(({ stop }) => stop()));
});
