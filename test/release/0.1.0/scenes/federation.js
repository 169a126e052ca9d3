// A federation of `east` and of the host itself, as `central`, with a staged rollout under way.
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Secret } from 'kubeloop/api/core/v1';
import { ClusterRole } from 'kubeloop/api/rbac/v1';
import {
  defaultTypeConfigs,
  federatedKind,
  FederatedTypeConfig,
  federationOperator,
  KubeFedCluster,
  KubeFedConfig,
  ReplicaSchedulingPreference,
} from 'kubeloop/federation';
import { startOperator } from 'kubeloop/testing';

export const FederatedConfigMap = federatedKind(ConfigMap);
export const FederatedDeployment = federatedKind(Deployment);
export const inShop = (name) => ({ namespace: 'shop', name });

export const startFederation = (hub) =>
  startOperator(() => ({ ...federationOperator(), webhooks: [] }), hub, { clock: 'real' });

/** How the members are reached, which differs at each run and so is not recorded. */
export async function memberAccess(members) {
  const variables = {};
  for (const [name, cluster] of Object.entries(members)) {
    const clusterRules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }];
    const { connection } = await cluster.addServiceAccount({ name: 'federation', clusterRules });
    variables[`${name}.server`] = connection.server;
    variables[`${name}.ca`] = btoa(connection.tls.ca);
    variables[`${name}.token`] = btoa(connection.credentials.token);
  }
  return variables;
}

/** Plays the Deployment controller. */
export async function makeAvailable({ client }, key) {
  const { metadata, spec } = await client.get(Deployment, key);
  const { replicas } = spec;
  const status = {
    observedGeneration: metadata.generation,
    replicas,
    updatedReplicas: replicas,
    readyReplicas: replicas,
    availableReplicas: replicas,
    conditions: [
      { type: 'Available', status: 'True' },
      { type: 'Progressing', status: 'True', reason: 'NewReplicaSetAvailable' },
    ],
  };
  await client.patch(Deployment, key, { status }, { subresource: 'status' });
}

export function deployment(app, image) {
  const template = { metadata: { labels: { app } }, spec: { containers: [{ name: app, image }] } };
  return { spec: { replicas: 1, selector: { matchLabels: { app } }, template } };
}

export const imageIn = async ({ client }) =>
  (await client.get(Deployment, inShop('web')))?.spec.template.spec.containers[0].image;

export async function federation({ hub, east, begin, until }) {
  const access = await memberAccess({ central: hub, east });
  const save = await begin({ hub, east }, access);
  const { client } = hub;
  const namespace = 'kube-federation-system';
  for (const name of [namespace, 'shop']) await client.create(Namespace, { metadata: { name } });
  await client.create(KubeFedConfig, {
    metadata: { namespace, name: 'kubefed' },
    spec: { scope: 'Cluster' },
  });
  for (const type of defaultTypeConfigs()) {
    if (/^(namespaces|configmaps|deployments|clusterroles)\b/.test(type.metadata.name))
      await client.create(FederatedTypeConfig, type);
  }
  for (const name of ['central', 'east']) {
    const data = { token: access[`${name}.token`] };
    await client.create(Secret, { metadata: { namespace, name }, data });
    await client.create(KubeFedCluster, {
      metadata: { namespace, name, labels: { region: name } },
      spec: {
        apiEndpoint: access[`${name}.server`],
        caBundle: access[`${name}.ca`],
        secretRef: { name },
      },
    });
  }

  const federate = (kind, metadata, spec) =>
    client.create(federatedKind(kind), {
      metadata,
      spec: { placement: { clusterSelector: {} }, ...spec },
    });
  await federate(Namespace, inShop('shop'));
  const rules = [{ nonResourceURLs: ['/menu'], verbs: ['get'] }];
  await federate(ClusterRole, { name: 'shopper' }, { template: { rules } });
  const annotations = {
    'kubeloop.dev/propagate-annotations': 'true',
    'kubeloop.dev/overrides': JSON.stringify([
      { clusterSelector: 'region=central', clusterOverrides: [{ path: '/data/tax', value: '7' }] },
    ]),
  };
  await federate(
    ConfigMap,
    { ...inShop('settings'), annotations },
    {
      template: { metadata: { annotations: { team: 'web' } }, data: { currency: 'USD' } },
      overrides: [
        { clusterName: 'east', clusterOverrides: [{ path: '/data/currency', value: 'EUR' }] },
      ],
    },
  );
  await federate(ConfigMap, inShop('leaving'), { template: { data: { a: '1' } } });
  await federate(Deployment, inShop('api'), { template: deployment('api', 'api:1') });
  await client.create(ReplicaSchedulingPreference, {
    metadata: inShop('api'),
    spec: {
      targetKind: 'FederatedDeployment',
      totalReplicas: 9,
      clusters: { central: { weight: 2 }, east: { weight: 1 } },
    },
  });
  const stages = { 'kubeloop.dev/rollout-stages': '[{name: canary, clusters: [east]}]' };
  const template = deployment('web', 'web:1');
  await federate(Deployment, { ...inShop('web'), annotations: stages }, { template });

  const operator = await startFederation(hub);
  for (const member of [east, hub]) {
    await until(() => imageIn(member));
    await makeAvailable(member, inShop('web'));
  }
  await operator.settled();
  const next = { spec: { template: deployment('web', 'web:2') } };
  await client.patch(FederatedDeployment, inShop('web'), next);
  const held = { metadata: { finalizers: ['example.com/hold'] } };
  await east.client.patch(ConfigMap, inShop('leaving'), held);
  await operator.settled();
  await client.delete(FederatedConfigMap, inShop('leaving'));
  await operator.settled();
  await operator.stop();
  await save();
}
