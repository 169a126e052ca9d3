import { ConfigMap, Event } from 'kubeloop/api/core/v1';
import { InitTemplate } from 'kubeloop/workspace-init';

export const sources = (...names) => names.map((name) => ({ template: { name } }));

export const documents = (...objects) =>
  objects.map((it) => (typeof it === 'string' ? it : JSON.stringify(it))).join('\n---\n');

export const putTemplate = (client, name, ...objects) =>
  client.apply(InitTemplate, { metadata: { name }, spec: { template: documents(...objects) } });

export const configMap = (name, data = {}, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, ...metadata },
  data,
});

export const namespace = (name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });

export const widget = (name, metadata = {}) => ({
  apiVersion: 'example.com/v1',
  kind: 'Widget',
  metadata: { name, ...metadata },
});

export const awaited = { annotations: { 'initialization.kcp.io/wait-for-ready': 'Ready' } };

export const widgetCrd = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'widgets.example.com' },
  spec: {
    group: 'example.com',
    scope: 'Namespaced',
    names: { kind: 'Widget', plural: 'widgets' },
    versions: [
      {
        name: 'v1',
        served: true,
        storage: true,
        schema: {
          openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
        },
      },
    ],
  },
};

export async function setReady(client, ref, status = 'True') {
  const kind = await client.kind({ group: 'example.com', kind: 'Widget' });
  await client.patch(kind, ref, { status: { conditions: [{ type: 'Ready', status }] } });
}

export const configMapsIn = async (client, namespace) =>
  (await client.list(ConfigMap, { namespace })).map(({ metadata }) => metadata.name);

export const eventsOn = async (client, target) =>
  (await client.list(Event))
    .filter(({ involvedObject }) => involvedObject.name === target)
    .map(({ type, reason, message }) => `${type} ${reason} ${message}`)
    .join('\n');

export const clusterRole = (name) => ({
  apiVersion: 'rbac.authorization.k8s.io/v1',
  kind: 'ClusterRole',
  metadata: { name },
  rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }],
});
