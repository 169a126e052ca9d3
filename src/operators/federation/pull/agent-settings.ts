// The Secret in a pulled member that tells its agent how to reach the hub, and as whom. All but the token
// is in annotations, since the values of a Secret are taken out of every log line.

import type { Secret } from '../../../api/core/v1.js';
import { KubeloopError, type Client, type Connection } from '../../../index.js';
import { kubeloopAnnotations } from '../api/names.js';
import { agentName } from '../api/work.js';

export interface AgentSettings {
  /** The name of the KubeFedCluster. */
  readonly member: string;
  /** The member's namespace in the hub. */
  readonly namespace: string;
  /** The UID of the member's `kube-system`. */
  readonly clusterId: string;
  readonly connection: Connection;
  /** The lifetime to ask for. */
  readonly tokenSeconds: number;
  /** When to get the next token. Absent: never. */
  readonly renewAt: string | undefined;
}

export interface IssuedToken {
  readonly token: string;
  readonly renewAt: string;
  /** Its lifetime, which the server may have shortened. */
  readonly seconds: number;
}

/** Long enough for an outage over a holiday. A short life would not stop a thief, who can renew it too. */
export const defaultTokenSeconds = 30 * 24 * 3600;

/** A token is renewed after this part of its life, so the hub may be away for the rest. */
const renewalShare = 1 / 8;

const names = {
  member: 'kubeloop.dev/member',
  namespace: 'kubeloop.dev/hub-namespace',
  clusterId: kubeloopAnnotations.clusterId,
  server: 'kubeloop.dev/hub-server',
  serverName: 'kubeloop.dev/hub-tls-server-name',
  isInsecure: 'kubeloop.dev/hub-insecure-skip-tls-verify',
  tokenSeconds: 'kubeloop.dev/token-seconds',
  renewAt: 'kubeloop.dev/token-renew-at',
} as const;

const encoded = (text = ''): string => Buffer.from(text).toString('base64');

/** The Secret's annotations and data. Each is always given, so that a merge replaces an earlier join's. */
export function agentSecretOf(settings: AgentSettings) {
  const { server, tls, credentials } = settings.connection;
  const annotations = {
    [names.member]: settings.member,
    [names.namespace]: settings.namespace,
    [names.clusterId]: settings.clusterId,
    [names.server]: server,
    [names.serverName]: tls?.serverName ?? '',
    [names.isInsecure]: String(tls?.skip?.includes('all') ?? false),
    [names.tokenSeconds]: String(settings.tokenSeconds),
    [names.renewAt]: settings.renewAt ?? '',
  };
  return { annotations, data: { token: encoded(credentials?.token), 'ca.crt': encoded(tls?.ca) } };
}

/** The patch that stores a new token, unless a join has replaced the Secret meanwhile. */
export function renewalOf(
  { metadata: { resourceVersion } }: Secret,
  { token, renewAt }: IssuedToken,
) {
  const annotations = { [names.renewAt]: renewAt };
  return { metadata: { resourceVersion, annotations }, data: { token: encoded(token) } };
}

export function memberNamedIn({ metadata }: Secret): string | undefined {
  return metadata.annotations?.[names.member];
}

/** Throws if the Secret is not as `kubeloop fed join --pull` writes it. */
export function agentSettingsOf(secret: Secret): AgentSettings {
  const { metadata, data = {} } = secret;
  const decoded = (key: string) =>
    Buffer.from(data[key] ?? '', 'base64')
      .toString()
      .trim() || undefined;
  const optional = (name: keyof typeof names) => metadata.annotations?.[names[name]] || undefined;
  const required = (name: keyof typeof names): string => {
    const value = optional(name);
    if (value) return value;
    throw new KubeloopError(
      `Secret ${metadata.namespace}/${metadata.name} needs the annotation ${names[name]}; ${rejoinHint(memberNamedIn(secret))}`,
    );
  };
  const skip = optional('isInsecure') === 'true' ? (['all'] as const) : undefined;
  return {
    member: required('member'),
    namespace: required('namespace'),
    clusterId: required('clusterId'),
    connection: {
      server: required('server'),
      tls: { ca: decoded('ca.crt'), serverName: optional('serverName'), skip },
      credentials: { token: decoded('token') },
    },
    tokenSeconds: Number(optional('tokenSeconds')) || defaultTokenSeconds,
    renewAt: optional('renewAt'),
  };
}

export function rejoinHint(member = 'NAME'): string {
  return `run, with the flags of its first join: kubeloop fed join ${member} --pull --error-on-existing=false`;
}

/** Asks the hub for a token of the agent's account. */
export async function issueToken(
  hub: Pick<Client, 'request'>,
  { namespace, tokenSeconds }: Pick<AgentSettings, 'namespace' | 'tokenSeconds'>,
  now: Date,
): Promise<IssuedToken> {
  const { spec, status } = await hub.request<{
    spec: { expirationSeconds: number };
    status: { token: string };
  }>(`/api/v1/namespaces/${namespace}/serviceaccounts/${agentName}/token`, {
    method: 'POST',
    body: {
      apiVersion: 'authentication.k8s.io/v1',
      kind: 'TokenRequest',
      spec: { expirationSeconds: tokenSeconds },
    },
  });
  const seconds = spec.expirationSeconds;
  const renewAt = new Date(now.getTime() + seconds * 1000 * renewalShare).toISOString();
  return { token: status.token, renewAt, seconds };
}

/** Milliseconds until the token is to be renewed. It is due at once if a wrong clock has set the time. */
export function timeToRenewal({ renewAt, tokenSeconds }: AgentSettings, now: Date): number {
  const left = Date.parse(renewAt ?? '') - now.getTime();
  return left > 0 && left <= 2 * tokenSeconds * 1000 * renewalShare ? left : 0;
}
