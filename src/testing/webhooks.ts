import { mkdtemp, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { CustomResourceDefinition } from '../api/apiextensions/v1.js';
import type { CallOptions, Client, WriteOptions } from '../client/types.js';
import { operatorCrds, type CrdManifest } from '../deploy/crds.js';
import { defaultNamespace } from '../deploy/manifests.js';
import type { Fields } from '../objects/json.js';
import type { Manifest } from '../objects/manifests.js';
import { formatPlural, type Resource } from '../objects/resource.js';
import type { Operator, WebhookOptions } from '../runtime/operator.js';
import { createAuthority, issueCertificate } from '../support/certificates.js';
import { configurationKinds, configurationsOf, conversionOf } from '../webhook/configuration.js';
import { webhookNames } from '../webhook/names.js';
import { webhooksOf } from '../webhook/registry.js';
import type { ClusterAccess } from './cluster.js';
import { applyCrds, fieldManager } from './install-crds.js';
import { freePort } from './ports.js';

export interface WiringOptions extends CallOptions {
  /** A `127.0.0.1:PORT` to serve on. Default: a free port. */
  readonly address?: string;
  /** Where the certificate's folder is made. Default: beside the kubeconfig, which `stop` removes. */
  readonly folder?: string;
}

/** What a cluster must hold for an operator that runs outside it. Plain data. */
export interface Wiring {
  readonly crds: readonly CrdManifest[];
  /** The `spec.conversion` of CRDs, by their names. Some may be installed by someone else. */
  readonly conversions: Readonly<Record<string, Fields>>;
  readonly configurations: readonly Manifest[];
}

const loopback = '127.0.0.1';

/**
 * Installs an operator's CRDs in a cluster on this machine, and points the cluster at its webhooks.
 * Resolves to the `webhooks` option for `run`. Calling it again replaces the wiring.
 *
 * @example
 * ```ts
 * import { run, type Operator } from 'kubeloop';
 * import { wireWebhooks, type TestCluster } from 'kubeloop/testing';
 *
 * declare const operator: Operator;
 * declare const cluster: TestCluster;
 *
 * const webhooks = await wireWebhooks(cluster, operator);
 * await run(operator, { connection: cluster.connection, webhooks });
 * ```
 */
export async function wireWebhooks(
  cluster: Pick<ClusterAccess, 'client' | 'kubeconfig'>,
  operator: Operator,
  options: WiringOptions = {},
): Promise<WebhookOptions> {
  const { address = `${loopback}:${await freePort()}`, folder = dirname(cluster.kubeconfig) } =
    options;
  const { certDir, caBundle } = await writeCertificate(folder, loopback);
  const wiring = wiringOf(operator, { url: `https://${address}`, caBundle });
  const { client } = cluster;
  const call = { signal: options.signal, fieldManager };
  await applyCrds(client, wiring.crds, call);
  await applyWebhooks(client, wiring, call);
  for (const kind of Object.values<Resource>(configurationKinds)) {
    if (wiring.configurations.some((object) => object.kind === kind.kind)) continue;
    await client.delete(kind, webhookNames(operator.name).configuration, call);
  }
  return { address, certDir };
}

export function wiringOf(operator: Operator, server: { url: string; caBundle: string }): Wiring {
  const target = { ...server, namespace: defaultNamespace(operator) };
  const conversions = webhooksOf(operator).conversion.map(
    ({ hub, path }) => [formatPlural(hub), conversionOf(operator.name, path, target)] as const,
  );
  return {
    crds: operatorCrds(operator, target),
    conversions: Object.fromEntries(conversions),
    configurations: configurationsOf(operator, target),
  };
}

/** Writes all of a wiring but its own CRDs. */
export async function applyWebhooks(
  client: Client,
  { crds, conversions, configurations }: Wiring,
  options: WriteOptions,
): Promise<void> {
  for (const [name, conversion] of Object.entries(conversions)) {
    if (crds.some(({ metadata }) => metadata.name === name)) continue;
    await client.patch(CustomResourceDefinition, name, { spec: { conversion } }, options);
  }
  for (const kind of Object.values<Resource>(configurationKinds)) {
    const configuration = configurations.find((object) => object.kind === kind.kind);
    if (configuration) await client.apply(kind, configuration, options);
  }
}

/** Makes a folder with a certificate for a host, and gives the authority that signed it. */
export async function writeCertificate(
  parent: string,
  host: string,
): Promise<{ certDir: string; caBundle: string }> {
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
