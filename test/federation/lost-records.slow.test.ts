// What the hub does when it has lost bindings or Works, and the copies are still there.
import { Deployment } from 'kubeloop/api/apps/v1';
import { PolicyBinding } from 'kubeloop/federation';
import { expect, test } from 'vitest';
import { Work } from '../../src/operators/federation/api/work.js';
import { onlyIn, policyFederation } from './policy-rig.js';
import { deployment, inShop } from './rig.js';
import { spread } from './schedule-model.js';

const { poll } = expect;

test('what runs in a pulled member stays there when its binding or its Work is lost', async () => {
  const fleet = await policyFederation({ pulled: ['west'] });
  const { host, east, bound } = fleet;
  await fleet.policy('all', { placement: onlyIn('west') });
  await host.create(Deployment, { metadata: inShop('web'), ...deployment() });
  const { spec } = deployment();
  spec.template.spec.volumes = [{ name: 'data', persistentVolumeClaim: { claimName: 'data' } }];
  await host.create(Deployment, { metadata: inShop('db'), spec });
  const keys = ['web-deployment', 'db-deployment'];
  const inWest = keys.map(() => ({ is: 'True', west: 'ok' }));
  const states = () => Promise.all(keys.map((it) => bound(it)));
  await poll(states).toEqual(inWest);
  const uids = async () => (await host.list(PolicyBinding)).map((it) => it.metadata.uid);
  const before = await uids();

  // A new object would go to east, whose name sorts first.
  await fleet.whileDown(async () => {
    await fleet.editPolicy('all', { placement: { clusterAffinity: null, ...spread(1) } });
    await host.deleteAll(PolicyBinding, { namespace: 'shop' });
    for (const it of await host.list(Work))
      if (it.spec.target.name === 'db') await host.delete(Work, it);
  });
  await poll(async () => (await uids()).filter((it) => !before.includes(it))).toHaveLength(2);
  await poll(states).toEqual(inWest);
  expect(await east.list(Deployment)).toEqual([]);
});
