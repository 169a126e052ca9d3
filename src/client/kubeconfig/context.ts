import type { Connection } from '../connection.js';
import { pluginProblem } from '../credentials/exec-protocol.js';
import { parseProxyUrl } from '../dial/proxy-choice.js';
import type { ClusterEntry, Kubeconfig, UserEntry } from './document.js';
import { kubeconfigError } from './fields.js';

const anonymous: UserEntry = { credentials: {}, impersonate: {} };

export function contextNames(config: Kubeconfig): string[] {
  return [...config.contexts.keys()];
}

/** The connection of a context, by default the current one. Only that context has to be sound. */
export function connectionOf(config: Kubeconfig, context?: string): Connection {
  const refuse = (problem: string) => kubeconfigError(config.source, problem);
  const find = <T>(kind: string, entries: ReadonlyMap<string, T>, name: string): T => {
    const entry = entries.get(name);
    if (entry) return entry;
    throw refuse(`it has no ${kind} "${name}"; ${choices(kind, entries)}`);
  };

  const name = context || config.currentContext;
  if (!name) {
    throw refuse(
      config.contexts.size
        ? `it has no current-context; ${choices('context', config.contexts)}; choose one with \`kubectl config use-context\``
        : 'it defines no context; check that this is the right file, and that it is complete',
    );
  }
  const chosen = find('context', config.contexts, name);
  if (!chosen.cluster) throw refuse(`context "${name}" names no cluster; set its cluster field`);
  const cluster = find('cluster', config.clusters, chosen.cluster);
  // No credentials go to a plain http server, so its user may be left undefined.
  const fallback = !chosen.user || /^http:/i.test(cluster.server ?? '') ? anonymous : undefined;
  const userName = chosen.user ?? '';
  const user = config.users.get(userName) ?? fallback ?? find('user', config.users, userName);

  const ofCluster = clusterProblem(cluster);
  if (ofCluster) throw refuse(`cluster "${chosen.cluster}" ${ofCluster}`);
  const ofUser = userProblem(user);
  if (ofUser) throw refuse(`user "${chosen.user}" ${ofUser}`);

  const { credentials, impersonate } = user;
  return {
    server: serverUrl(cluster, user),
    namespace: chosen.namespace,
    tls: {
      ca: cluster.ca,
      caFile: cluster.caFile,
      serverName: cluster.serverName,
      skip: cluster.insecure ? ['all'] : undefined,
    },
    proxyUrl: cluster.proxyUrl,
    disableCompression: cluster.disableCompression,
    credentials: {
      ...credentials,
      exec: credentials.exec && { ...credentials.exec, clusterConfig: cluster.execConfig },
    },
    impersonate: impersonate.user ? { ...impersonate, user: impersonate.user } : undefined,
  };
}

function choices(kind: string, entries: ReadonlyMap<string, unknown>): string {
  if (entries.size === 0) return `add it under ${kind}s`;
  const names = [...entries.keys()].slice(0, 10).join(', ');
  return `its ${kind}s are ${names}${entries.size > 10 ? ` and ${entries.size - 10} more` : ''}`;
}

/** A bare `host:port` is HTTPS when anything about TLS is set. */
function serverUrl(cluster: ClusterEntry, { credentials }: UserEntry): string {
  const server = (cluster.server ?? '').trim();
  if (server.includes('://')) return server;
  const secure = [
    cluster.ca,
    cluster.caFile,
    cluster.insecure,
    credentials.certificate,
    credentials.certificateFile,
  ].some(Boolean);
  return `${secure ? 'https' : 'http'}://${server}`;
}

function clusterProblem(cluster: ClusterEntry): string | undefined {
  if (!cluster.server) return 'has no server; set it to the URL of the API server';
  const server = serverUrl(cluster, anonymous);
  if (!URL.canParse(server) || !/^https?:/i.test(server)) {
    return 'has a server that is not an http or https URL; write it as https://host:port';
  }
  if (cluster.ca && cluster.caFile) return bothForms('certificate-authority');
  if ((cluster.ca || cluster.caFile) && cluster.insecure) {
    return 'has both a certificate authority and insecure-skip-tls-verify; remove one';
  }
  if (cluster.proxyUrl && !parseProxyUrl(cluster.proxyUrl)) {
    return 'has a proxy-url that is not an http, https or socks5 URL; write it as http://host:port';
  }
  return undefined;
}

function userProblem({ credentials, impersonate, authProvider }: UserEntry): string | undefined {
  const { certificate, certificateFile, key, keyFile, exec } = credentials;
  if (authProvider) {
    return `has the auth-provider "${authProvider}", which is not supported; replace it with an exec plugin, such as kubelogin or gke-gcloud-auth-plugin`;
  }
  if (certificate && certificateFile) return bothForms('client-certificate');
  if (key && keyFile) return bothForms('client-key');
  if ((certificate || certificateFile) && !key && !keyFile) {
    return 'has a client certificate but no key; add client-key or client-key-data';
  }
  if (
    (credentials.token || credentials.tokenFile) &&
    (credentials.username || credentials.password)
  ) {
    return 'has both a token and a username or password; remove one';
  }
  if (!impersonate.user && (impersonate.uid || impersonate.groups || impersonate.extra)) {
    return 'has as-uid, as-groups or as-user-extra but no user to impersonate; add "as"';
  }
  const ofPlugin = exec && pluginProblem(exec);
  return ofPlugin && `has an exec plugin that ${ofPlugin}`;
}

function bothForms(field: string): string {
  return `has both ${field} and ${field}-data; remove one`;
}
