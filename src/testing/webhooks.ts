import { mkdtemp, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { CustomResourceDefinition } from '../api/apiextensions/v1.js';
import type { CallOptions } from '../client/types.js';
import { operatorCrds } from '../deploy/crds.js';
import { defaultNamespace } from '../deploy/manifests.js';
import { formatPlural, type Resource } from '../objects/resource.js';
import type { Operator, WebhookOptions } from '../runtime/operator.js';
import { createAuthority, issueCertificate } from '../support/certificates.js';
import { closeServer, listen } from '../support/listen.js';
import { configurationKinds, configurationsOf, conversionOf } from '../webhook/configuration.js';
import { webhookNames } from '../webhook/names.js';
import { webhooksOf } from '../webhook/registry.js';
import type { ClusterAccess } from './cluster.js';
import { installCrds } from './install-crds.js';

export interface WiringOptions extends CallOptions {
  /** A `127.0.0.1:PORT` to serve on. Default: a free port. */
  readonly address?: string;
  /** Where the certificate's folder is made. Default: beside the kubeconfig, which `stop` removes. */
  readonly folder?: string;
}

const host = '127.0.0.1';

/**
 * Installs an operator's CRDs in a cluster on this machine, and points the cluster at its webhooks.
 * Resolves to the `webhooks` option for `run`. Calling it again replaces the wiring.
 */
export async function wireWebhooks(
  cluster: Pick<ClusterAccess, 'client' | 'kubeconfig'>,
  operator: Operator,
  options: WiringOptions = {},
): Promise<WebhookOptions> {
  const { address = await freeAddress(), folder = dirname(cluster.kubeconfig) } = options;
  const { certDir, caBundle } = await writeCertificate(folder);
  const target = { namespace: defaultNamespace(operator), url: `https://${address}`, caBundle };
  const { client } = cluster;
  const call = { signal: options.signal, fieldManager: 'kubeloop-testing' };
  await installCrds(client, operatorCrds(operator, target), call);
  for (const { hub, path } of webhooksOf(operator).conversion) {
    // An external kind's CRD is installed by someone else, but must call us all the same.
    if (hub.crd) continue;
    const spec = { conversion: conversionOf(operator.name, path, target) };
    await client.patch(CustomResourceDefinition, formatPlural(hub), { spec }, call);
  }
  const configurations = configurationsOf(operator, target);
  for (const kind of Object.values<Resource>(configurationKinds)) {
    const configuration = configurations.find((object) => object.kind === kind.kind);
    if (configuration) await client.apply(kind, configuration, call);
    else await client.delete(kind, webhookNames(operator.name).configuration, call);
  }
  return { address, certDir };
}

async function freeAddress(): Promise<string> {
  const server = createServer();
  const address = await listen(server, `${host}:0`, 'webhooks');
  await closeServer(server, AbortSignal.abort());
  return address;
}

async function writeCertificate(parent: string): Promise<{ certDir: string; caBundle: string }> {
  const authority = await createAuthority({ commonName: 'kubeloop test webhooks' });
  const pair = await issueCertificate(authority, {
    commonName: host,
    hosts: [host],
    usage: 'server',
  });
  const certDir = await mkdtemp(join(parent, 'webhook-'));
  await writeFile(join(certDir, 'tls.crt'), pair.certificate);
  await writeFile(join(certDir, 'tls.key'), pair.key, { mode: 0o600 });
  return { certDir, caBundle: Buffer.from(authority.certificate).toString('base64') };
}
