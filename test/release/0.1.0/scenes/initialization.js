// Tenants that namespace-init and workspace-init have finished, have begun, or cannot finish.
import { defineResource } from 'kubeloop';
import { ConfigMap, Namespace } from 'kubeloop/api/core/v1';
import { WorkspaceType } from 'kubeloop/clusters';
import { startFakeKcp, startOperator } from 'kubeloop/testing';
import {
  InitTarget,
  InitTemplate,
  NamespaceInitTarget,
  namespaceInitOperator,
  workspaceInitOperator,
} from 'kubeloop/workspace-init';

/** What a tenant waits for. */
export const Approval = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Approval',
  plural: 'approvals',
  scope: 'Namespaced',
});

export function approve(client, namespace) {
  const status = { conditions: [{ type: 'Granted', status: 'True' }] };
  const key = { namespace, name: 'security' };
  return client.patch(Approval, key, { status }, { subresource: 'status' });
}

const approval = (more = '') => `apiVersion: example.com/v1
kind: Approval
metadata:
  name: security
  annotations: { initialization.kcp.io/wait-for-ready: Granted }
${more}`;

const sources = (...names) => names.map((name) => ({ template: { name } }));

async function addTemplates(client, templates) {
  for (const [name, template] of Object.entries(templates)) {
    await client.create(InitTemplate, { metadata: { name }, spec: { template } });
  }
}

export async function namespaceInit({ hub, begin, until }) {
  const save = await begin({ hub });
  const { client } = hub;
  const addTenant = (name, labels, annotations) =>
    client.create(Namespace, {
      metadata: { name, labels: { tenant: 'true', ...labels }, annotations },
    });
  const older = await addTenant('older', {}, { owner: 'ada' });
  await until(() => Date.now() > Date.parse(older.metadata.creationTimestamp) + 1000);

  await addTemplates(client, {
    settings: `apiVersion: v1
kind: ConfigMap
metadata: { generateName: settings- }
data:
  owner: {{ get .Annotations "owner" | default "" | quote }}
{{ if not (hasKey .Annotations "owner") }}{{ fail "the namespace has no owner" }}{{ end }}`,
    approval: approval(),
    audit: '{ apiVersion: v1, kind: ConfigMap, metadata: { name: audit } }',
  });
  const targets = {
    platform: { namespaceSelector: { matchLabels: { tenant: 'true' } } },
    audit: { namespaceSelector: { matchLabels: { audited: 'true' } }, backfill: true },
  };
  targets.platform.sources = sources('settings', 'approval');
  targets.audit.sources = sources('audit');
  for (const [name, spec] of Object.entries(targets)) {
    await client.create(NamespaceInitTarget, { metadata: { name }, spec });
  }
  await addTenant('finished', { audited: 'true' }, { owner: 'ada' });
  await addTenant('waiting', {}, { owner: 'ada' });
  await addTenant('failing');

  const operator = await startOperator(namespaceInitOperator(), hub);
  await operator.settled({ retry: false });
  await approve(client, 'finished');
  await operator.settled({ retry: false });
  // What a tenant deletes after its release must stay deleted.
  await client.deleteAll(ConfigMap, { namespace: 'finished' });
  await operator.settled({ retry: false });
  await operator.stop();
  await save();
}

/** A kcp stand-in with the workspace `config`, and `acme`, which waits for its initializer. */
export async function startKcp() {
  const kcp = await startFakeKcp();
  const type = { metadata: { name: 'tenant' }, spec: { initializer: true } };
  await kcp.client.create(WorkspaceType, type);
  const config = await kcp.createWorkspace('root:config', { crds: [InitTarget, InitTemplate] });
  const acme = await kcp.createWorkspace('root:acme', {
    type: { path: 'root', name: 'tenant' },
    crds: [Approval],
  });
  return { kcp, config, acme };
}

export async function workspaceInit({ begin, until }) {
  const { kcp, config, acme } = await startKcp();
  const save = await begin({ config, acme });
  await addTemplates(config.client, {
    base: `{ apiVersion: v1, kind: Namespace, metadata: { name: team } }
---
apiVersion: v1
kind: ConfigMap
metadata: { namespace: team, name: settings }
data:
  path: {{ .ClusterPath | quote }}`,
    approval: approval('  namespace: team\n'),
  });
  await config.client.create(InitTarget, {
    metadata: { name: 'platform' },
    spec: {
      workspaceTypeRef: { path: 'root', name: 'tenant' },
      sources: sources('base', 'approval'),
    },
  });
  const operator = await startOperator(workspaceInitOperator(), config);
  await until(() => acme.client.get(Approval, { namespace: 'team', name: 'security' }));
  await operator.settled();
  await operator.stop();
  await save();
  await kcp.stop();
}
