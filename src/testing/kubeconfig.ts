import { writeFile } from 'node:fs/promises';
import type { Connection } from '../client/connection.js';

/** Writes a kubeconfig for a connection whose authority and credentials are inline. */
export async function writeKubeconfig(path: string, connection: Connection): Promise<void> {
  const { server, namespace, tls, credentials } = connection;
  const encode = (pem?: string): string | undefined => pem && Buffer.from(pem).toString('base64');
  const name = 'kubeloop-test';
  const user = {
    token: credentials?.token,
    'client-certificate-data': encode(credentials?.certificate),
    'client-key-data': encode(credentials?.key),
  };
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name, cluster: { server, 'certificate-authority-data': encode(tls?.ca) } }],
    users: [{ name, user }],
    contexts: [{ name, context: { cluster: name, user: name, namespace } }],
    'current-context': name,
  };
  await writeFile(path, `${JSON.stringify(config, undefined, 2)}\n`, { mode: 0o600 });
}
