// A ResourceGroup with a member that is in progress, and a subgroup whose member is missing.
import { Deployment } from 'kubeloop/api/apps/v1';
import { Namespace } from 'kubeloop/api/core/v1';
import { ResourceGroup, resourceGroupOperator } from 'kubeloop/resource-group';
import { startOperator } from 'kubeloop/testing';
import { deployment } from './federation.js';

export const inProd = (name) => ({ namespace: 'prod', name });

export const startResourceGroups = (hub) =>
  startOperator(() => resourceGroupOperator({ readyCondition: true }), hub);

export async function resourceGroup({ hub, begin }) {
  const save = await begin({ hub });
  const { client } = hub;
  await client.create(Namespace, { metadata: { name: 'prod' } });
  await client.create(Deployment, { metadata: inProd('web'), ...deployment('web', 'web:1') });
  await client.create(ResourceGroup, {
    metadata: inProd('data'),
    spec: { resources: [{ group: '', kind: 'ConfigMap', ...inProd('schema') }] },
  });
  await client.create(ResourceGroup, {
    metadata: inProd('shop'),
    spec: {
      resources: [
        { group: 'apps', kind: 'Deployment', ...inProd('web') },
        { group: '', kind: 'Namespace', namespace: '', name: 'prod' },
      ],
      subgroups: [inProd('data')],
    },
  });
  const operator = await startResourceGroups(hub);
  await operator.settled();
  await operator.stop();
  await save();
}
