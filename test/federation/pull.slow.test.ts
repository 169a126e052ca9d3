import { expect, test } from 'vitest';
import { policyFederation } from './policy-rig.js';
import { fakeFederation, inShop, inSync, FederatedConfigMap } from './rig.js';

const soon = (read) => expect.poll(read, { timeout: 20_000 });

test('a copy reaches a pulled member', async () => {
  const f = await fakeFederation({ pulled: ['west'] });
  await f.create('a');
  await soon(() => f.state('a')).toEqual(inSync);
  expect(await f.data('a')).toEqual([{ a: '1' }, { a: '1' }]);
  await f.host.delete(FederatedConfigMap, inShop('a'));
  await soon(() => f.host.get(FederatedConfigMap, inShop('a'))).toBeUndefined();
  expect(await f.data('a')).toEqual([undefined, undefined]);
});

test('a policy reaches a pulled member', async () => {
  const f = await policyFederation({ pulled: ['west'] });
  await f.policy('p');
  await f.configMap('a');
  await soon(() => f.bound('a-configmap')).toEqual(inSync);
  expect(await f.data('a')).toEqual([{ a: '1' }, { a: '1' }]);
});
