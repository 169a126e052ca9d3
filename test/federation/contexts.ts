import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** Writes a kubeconfig with an administrator's context for each real cluster, and gives its path. */
export function writeContexts(clusters) {
  const entries = (field, of) =>
    Object.entries(clusters).map(([name, it]) => ({ name, [field]: of(it.connection, name) }));
  const document = {
    'current-context': 'hub',
    clusters: entries('cluster', ({ server, tls }) => ({
      server,
      'certificate-authority-data': btoa(tls.ca),
    })),
    users: entries('user', ({ credentials }) => ({
      'client-certificate-data': btoa(credentials.certificate),
      'client-key-data': btoa(credentials.key),
    })),
    contexts: entries('context', (_connection, name) => ({ cluster: name, user: name })),
  };
  const path = join(dirname(clusters.hub.kubeconfig), 'fleet');
  writeFileSync(path, JSON.stringify(document));
  return path;
}
