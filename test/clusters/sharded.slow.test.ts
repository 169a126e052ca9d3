import { defineController } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { fixedClusters } from 'kubeloop/clusters';
import { expect, test } from 'vitest';
import { rendezvous } from '../../src/runtime/coordination/rendezvous.js';
import { fake, gate, member, operate, roster } from './rig.js';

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

test.each(['key', 'cluster'])(
  'by %s, a run that hangs holds only its own key when a replica joins',
  async (by) => {
    const [hub, east] = [await fake(), await fake()];
    const names = Array.from({ length: 12 }, (_, n) => `n${n}`);
    const putAll = (round) =>
      Promise.all(
        names.map((name) => east.client.apply(ConfigMap, { metadata: { name }, data: { round } })),
      );
    const seen: Record<string, string> = {};
    const { open, opened } = gate();
    // With these identities, the member and its key n0 both move from the first to the second.
    const moves = (it) =>
      ['east', 'east/default/n0'].every((unit) => rendezvous(['a', it])(unit) === it);
    const second = Array.from({ length: 50 }, (_, n) => `b${n}`).find(moves);
    const start = (identity) => {
      const controller = defineController({
        name: 'keys',
        for: { kind: ConfigMap, clusters: 'members', readOnly: true },
        async reconcile({ metadata: { name }, data }) {
          seen[name] = `${identity} ${data.round}`;
          if (name === 'n0' && identity === 'a') await opened;
        },
      });
      const clusters = roster([member('east', east)]).provider;
      operate(
        hub,
        { controllers: [controller], clusters },
        { shard: { by, identity, retryPeriod: 200 } },
      );
    };
    await putAll('1');
    start('a');
    await expect.poll(() => Object.keys(seen)).toHaveLength(names.length);
    start(second);
    await expect.poll(() => Object.values(seen)).toContain(`${second} 1`);
    await putAll('2');
    await expect.poll(() => names.filter((name) => !seen[name].endsWith('2'))).toEqual(['n0']);
    expect(seen.n0).toBe('a 1');
    open();
    await expect.poll(() => seen.n0).toBe(`${second} 2`);
  },
);
