// What an administrator would put on the hub before the first tenant comes.
import { Deployment } from '../../api/apps/v1.js';
import { Namespace, Secret } from '../../api/core/v1.js';
import { StorageClass } from '../../api/storage/v1.js';
import type { Client, Connection } from '../../index.js';
import { FederatedTypeConfig, KubeFedCluster } from '../../operators/federation/index.js';
import { defaultNamespace as namespace, typeConfigOf } from '../../operators/federation/tools.js';
import { InitTemplate, NamespaceInitTarget } from '../../operators/workspace-init/index.js';
import {
  FederatedDeployment,
  FederatedNamespace,
  storageClassName,
  templates,
  tenantLabels,
} from './tenant.js';

export async function installFederation(
  hub: Client,
  members: Readonly<Record<string, Connection>>,
  signal: AbortSignal,
): Promise<void> {
  await hub.create(Namespace, { metadata: { name: namespace } }, { signal });
  for (const type of [
    typeConfigOf(Namespace, FederatedNamespace, namespace),
    typeConfigOf(Deployment, FederatedDeployment, namespace),
  ]) {
    const spec = { ...type.spec, statusCollection: 'Enabled' };
    await hub.create(FederatedTypeConfig, { ...type, spec }, { signal });
  }
  for (const [name, { server, tls, credentials }] of Object.entries(members)) {
    const metadata = { namespace, name };
    // An in-memory member asks for no token, but a KubeFedCluster must have one.
    const stringData = { token: credentials?.token ?? 'unused' };
    await hub.create(Secret, { metadata, stringData }, { signal });
    const spec = { apiEndpoint: server, secretRef: { name }, caBundle: tls?.ca && btoa(tls.ca) };
    await hub.create(KubeFedCluster, { metadata, spec }, { signal });
  }
}

export async function installTenancy(
  hub: Client,
  { provisioner, catalogUrl }: { readonly provisioner: string; readonly catalogUrl: string },
  signal: AbortSignal,
): Promise<void> {
  await hub.create(
    StorageClass,
    {
      metadata: { name: storageClassName },
      provisioner,
      volumeBindingMode: 'WaitForFirstConsumer',
    },
    { signal },
  );
  for (const [name, template] of Object.entries(templates(catalogUrl))) {
    await hub.create(InitTemplate, { metadata: { name }, spec: { template } }, { signal });
    const spec = {
      namespaceSelector: { matchLabels: tenantLabels },
      sources: [{ template: { name } }],
    };
    await hub.create(NamespaceInitTarget, { metadata: { name }, spec }, { signal });
  }
}
