// The Secret in a pulled member that tells its agent how to reach the hub, and as whom.

import type { Secret } from '../../../api/core/v1.js';
import { KubeloopError, type Client, type Connection } from '../../../index.js';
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
}

export const defaultTokenSeconds = 24 * 3600;

export function encoded(texts: Readonly<Record<string, string>>): Record<string, string> {
  const pairs = Object.entries(texts).map(([name, it]) => [
    name,
    Buffer.from(it).toString('base64'),
  ]);
  return Object.fromEntries(pairs) as Record<string, string>;
}

export function agentDataOf(settings: AgentSettings): Record<string, string> {
  const { member, namespace, clusterId, tokenSeconds, renewAt = '' } = settings;
  const { server, tls, credentials } = settings.connection;
  return encoded({
    member,
    namespace,
    clusterId,
    server,
    'ca.crt': tls?.ca ?? '',
    tlsServerName: tls?.serverName ?? '',
    insecureSkipTLSVerify: String(tls?.skip?.includes('all') ?? false),
    token: credentials?.token ?? '',
    tokenSeconds: String(tokenSeconds),
    renewAt,
  });
}

/** Throws if the Secret is not as `kubeloop fed join --pull` writes it. */
export function agentSettingsOf({ metadata, data = {} }: Secret): AgentSettings {
  const optional = (name: string): string | undefined =>
    Buffer.from(data[name] ?? '', 'base64')
      .toString()
      .trim() || undefined;
  const required = (name: string): string => {
    const value = optional(name);
    if (value) return value;
    throw new KubeloopError(
      `Secret ${metadata.namespace}/${metadata.name} needs the key "${name}"; ${rejoinHint(optional('member'))}`,
    );
  };
  const skip = optional('insecureSkipTLSVerify') === 'true' ? (['all'] as const) : undefined;
  return {
    member: required('member'),
    namespace: required('namespace'),
    clusterId: required('clusterId'),
    connection: {
      server: required('server'),
      tls: { ca: optional('ca.crt'), serverName: optional('tlsServerName'), skip },
      credentials: { token: optional('token') },
    },
    tokenSeconds: Number(optional('tokenSeconds')) || defaultTokenSeconds,
    renewAt: optional('renewAt'),
  };
}

export function rejoinHint(member = 'NAME'): string {
  return `run: kubeloop fed join ${member} --pull --error-on-existing=false`;
}

/**
 * Asks the hub for a token of the agent's account. It is renewed after an eighth of its life, so the
 * hub may be away for the rest.
 */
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
  // The server may have shortened the lifetime.
  const renewAt = new Date(now.getTime() + (spec.expirationSeconds * 1000) / 8).toISOString();
  return { token: status.token, renewAt };
}
