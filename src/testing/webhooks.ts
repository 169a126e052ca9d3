import { mkdtemp, writeFile } from 'node:fs/promises';
import { createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { CustomResourceDefinition } from '../api/apiextensions/v1.js';
import { createClient } from '../client/client.js';
import type { CallOptions, Client } from '../client/types.js';
import { operatorCrds } from '../deploy/crds.js';
import { defaultNamespace } from '../deploy/manifests.js';
import { findCondition } from '../objects/conditions.js';
import type { Manifest } from '../objects/manifests.js';
import { formatPlural, type Resource } from '../objects/resource.js';
import type { Operator, WebhookOptions } from '../runtime/operator.js';
import { pause, Scope } from '../support/abort.js';
import { createAuthority, issueCertificate } from '../support/certificates.js';
import { KubeloopError } from '../support/errors.js';
import { closeServer, listen } from '../support/listen.js';
import { configurationKinds, configurationsOf, conversionOf } from '../webhook/configuration.js';
import { webhookNames } from '../webhook/names.js';
import { webhooksOf } from '../webhook/registry.js';
import type { ClusterAccess } from './cluster.js';

export interface WiringOptions extends CallOptions {
  /** A `127.0.0.1:PORT` to serve on. Default: a free port. */
  readonly address?: string;
  /** Where the certificate's folder is made. Default: beside the kubeconfig, which `stop` removes. */
  readonly directory?: string;
}

const host = '127.0.0.1';

/**
 * Installs an operator's CRDs in a cluster on this machine, and points the cluster at its webhooks.
 * Resolves to the `webhooks` option for `run`. Calling it again replaces the wiring.
 */
export async function wireWebhooks(
  cluster: ClusterAccess,
  operator: Operator,
  options: WiringOptions = {},
): Promise<WebhookOptions> {
  const { address = await freeAddress(), directory = dirname(cluster.kubeconfig) } = options;
  const { certDir, caBundle } = await writeCertificate(directory);
  const target = { namespace: defaultNamespace(operator), url: `https://${address}`, caBundle };
  const client = createClient({ connection: cluster.connection });
  const scope = new Scope(options.signal).abortAfter(
    60_000,
    () => new KubeloopError(`the CRDs of ${operator.name} were not served within a minute`),
  );
  const { signal } = scope;
  try {
    const crds = operatorCrds(operator, target);
    await Promise.all(crds.map((crd) => installCrd(client, crd, signal)));
    for (const { hub, path } of webhooksOf(operator).conversion) {
      if (hub.crd) continue;
      const spec = { conversion: conversionOf(operator.name, path, target) };
      await client.patch(CustomResourceDefinition, formatPlural(hub), { spec }, { signal });
    }
    const configurations = configurationsOf(operator, target);
    for (const kind of Object.values<Resource>(configurationKinds)) {
      const configuration = configurations.find((object) => object.kind === kind.kind);
      if (configuration) await client.apply(kind, configuration, { signal });
      else await client.delete(kind, webhookNames(operator.name).configuration, { signal });
    }
  } finally {
    scope.release();
    client.close();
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

async function installCrd(client: Client, crd: Manifest, signal: AbortSignal): Promise<void> {
  let stored = await client.apply(CustomResourceDefinition, crd, { signal });
  while (findCondition(stored, 'Established')?.status !== 'True') {
    const names = findCondition(stored, 'NamesAccepted');
    if (names?.status === 'False')
      throw new KubeloopError(`CRD ${crd.metadata.name}: ${names.message}`);
    await pause(20, signal);
    stored = (await client.get(CustomResourceDefinition, stored, { signal })) ?? stored;
  }
}
