import { defineController } from 'kubeloop';
import { ServiceAccount } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { ofConfigMaps, running } from './rig.js';

test('under a shared name, the latest request that still stands is what runs', async () => {
  const ranFor: string[] = [];
  const shared = (asker) =>
    defineController({
      name: 'shared',
      revision: asker,
      for: { kind: ServiceAccount, fields: { 'metadata.name': 'one' } },
      reconcile: () => ranFor.push(asker),
    });
  const { client, put, remove, operator } = await running([
    ofConfigMaps({
      reconcile: ({ metadata, data }, ctx) => data?.quiet || ctx.start(shared(metadata.name)),
    }),
  ]);
  await client.create(ServiceAccount, { metadata: { name: 'one' } });
  for (const name of ['a', 'b', 'c', 'd']) await put(name);
  expect(ranFor.splice(0)).toEqual(['a', 'b', 'c', 'd']);
  await remove('b');
  expect(ranFor.splice(0)).toEqual([]);
  await remove('d');
  await put('c', { quiet: 'yes' });
  expect(ranFor.splice(0)).toEqual(['c', 'a']);
  await remove('a');
  await client.patch(ServiceAccount, 'one', { metadata: { labels: { edited: 'yes' } } });
  await operator.settled();
  expect(ranFor).toEqual([]);
});
