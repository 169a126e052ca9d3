import { KubeloopError } from '../../support/errors.js';
import type { Connection, ExecPlugin } from '../connection.js';
import { bearer, keyPair, type Credential } from './identity.js';

const v1 = 'client.authentication.k8s.io/v1';
const v1beta1 = 'client.authentication.k8s.io/v1beta1';

export interface PluginAnswer extends Omit<Credential, 'isStale'> {
  /** Milliseconds since the epoch, or `Infinity`. */
  readonly expiresAt: number;
}

/** What is wrong with a plugin's settings, as the end of a sentence about it. */
export function pluginProblem(plugin: ExecPlugin): string | undefined {
  const { apiVersion, interactiveMode = apiVersion === v1 ? '' : 'IfAvailable' } = plugin;
  if (!plugin.command) return 'has no command; name the program to run';
  if (apiVersion !== v1 && apiVersion !== v1beta1) {
    return `has the apiVersion "${apiVersion}"; use ${v1} or ${v1beta1}`;
  }
  if (!['Never', 'IfAvailable', 'Always'].includes(interactiveMode)) {
    return 'lacks a valid interactiveMode; set it to Never, IfAvailable or Always';
  }
  if (Object.keys(plugin.env ?? {}).some((name) => !name || name.includes('='))) {
    return 'has an env entry without a valid name; give each a name and a value';
  }
  return undefined;
}

/** The value of `KUBERNETES_EXEC_INFO`. */
export function execInfo(
  plugin: ExecPlugin,
  { server, tls, proxyUrl, disableCompression }: Connection,
  { interactive, ca }: { interactive: boolean; ca?: string },
): string {
  const cluster = {
    server,
    'tls-server-name': tls?.serverName,
    'insecure-skip-tls-verify': tls?.skip?.includes('all') || undefined,
    'certificate-authority-data': ca && Buffer.from(ca).toString('base64'),
    'proxy-url': proxyUrl,
    'disable-compression': disableCompression || undefined,
    config: plugin.clusterConfig ?? null,
  };
  return JSON.stringify({
    kind: 'ExecCredential',
    apiVersion: plugin.apiVersion,
    spec: { cluster: plugin.provideClusterInfo ? cluster : undefined, interactive },
  });
}

/** Errors open with `subject`, and quote nothing of the output: it may hold a secret. */
export async function parseAnswer(
  output: string,
  apiVersion: string,
  subject: string,
): Promise<PluginAnswer> {
  const refuse = (problem: string) =>
    new KubeloopError(`${subject} ${problem}; run it by hand to see its output`);
  if (!output.trim()) throw refuse('printed nothing');
  const answer = await parseDocument(output);
  if (answer?.kind !== 'ExecCredential') {
    throw refuse('printed something other than an ExecCredential in JSON');
  }
  if (answer.apiVersion !== apiVersion) {
    const other = [v1, v1beta1].find((known) => known === answer.apiVersion);
    throw new KubeloopError(
      `${subject} answered with ${other ?? 'an unknown apiVersion'}, but is configured with ${apiVersion}; ${other ? 'change apiVersion in the kubeconfig' : 'upgrade the plugin'}`,
    );
  }

  const text = (name: string): string => {
    const value = answer.status?.[name] ?? '';
    if (typeof value === 'string') return value;
    throw refuse(`printed a status.${name} that is not a string`);
  };
  const token = text('token');
  const cert = text('clientCertificateData');
  const key = text('clientKeyData');
  if (!cert !== !key) throw refuse('printed only one of clientCertificateData and clientKeyData');
  if (!token && !cert) throw refuse('printed neither a token nor a client certificate');
  const expiry = text('expirationTimestamp');
  const expiresAt = expiry ? Date.parse(expiry) : Infinity;
  if (Number.isNaN(expiresAt) || (expiry && !/^\d{4}-.+T.+(Z|[+-]\d\d:\d\d)$/.test(expiry))) {
    throw refuse('printed an expirationTimestamp that is not an RFC 3339 time');
  }
  return {
    authorization: token ? bearer(token, `${subject} printed a token that`) : undefined,
    certificate: cert ? keyPair(cert, key, `${subject} printed a certificate that`) : undefined,
    expiresAt,
  };
}

interface Printed {
  readonly kind?: unknown;
  readonly apiVersion?: unknown;
  readonly status?: Readonly<Record<string, unknown>> | null;
}

async function parseDocument(output: string): Promise<Printed | null | undefined> {
  try {
    return JSON.parse(output);
  } catch {
    // client-go takes YAML too, and shell scripts rely on that.
    const { parseYaml } = await import('../../objects/yaml.js');
    try {
      return parseYaml(output, 'output')[0] as Printed | undefined;
    } catch {
      return undefined;
    }
  }
}
