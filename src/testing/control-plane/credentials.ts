import { generateKeyPairSync } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { createAuthority, issueCertificate, type KeyPair } from '../../support/certificates.js';

/** The keys of one cluster. */
export interface Credentials {
  readonly authority: KeyPair;
  readonly admin: KeyPair;
  /** Paths, for the servers' flags. */
  readonly files: Readonly<Record<'ca' | 'certificate' | 'key' | 'tokenKey', string>>;
}

export async function createCredentials(folder: string): Promise<Credentials> {
  const authority = await createAuthority({ commonName: 'kubeloop test cluster' });
  const [serving, admin] = await Promise.all([
    issueCertificate(authority, {
      commonName: 'kube-apiserver',
      hosts: ['127.0.0.1', '::1', 'localhost', 'kubernetes.default.svc'],
      usage: 'server',
    }),
    issueCertificate(authority, {
      commonName: 'admin',
      organizations: ['system:masters'],
      usage: 'client',
    }),
  ]);
  const tokenKey = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey;
  const files = {
    ca: await save(folder, 'ca.crt', authority.certificate),
    certificate: await save(folder, 'server.crt', serving.certificate),
    key: await save(folder, 'server.key', serving.key),
    tokenKey: await save(folder, 'tokens.key', tokenKey.export({ type: 'sec1', format: 'pem' })),
  };
  return { authority, admin, files };
}

export interface EtcdCredentials {
  /** Options of `node:https`. */
  readonly tls: Readonly<Record<'ca' | 'cert' | 'key', string>>;
  readonly files: Readonly<Record<'ca' | 'certificate' | 'key', string>>;
}

/**
 * One certificate for etcd and its callers. It has an authority of its own, since the cluster's
 * signs for the users of `addUser`, who must not get around RBAC.
 */
export async function createEtcdCredentials(folder: string): Promise<EtcdCredentials> {
  const authority = await createAuthority({ commonName: 'kubeloop test etcd' });
  const { certificate, key } = await issueCertificate(authority, {
    commonName: 'etcd',
    hosts: ['127.0.0.1'],
    // etcd's JSON gateway shows the server's certificate when it calls the server.
    usage: 'both',
  });
  const files = {
    ca: await save(folder, 'etcd-ca.crt', authority.certificate),
    certificate: await save(folder, 'etcd.crt', certificate),
    key: await save(folder, 'etcd.key', key),
  };
  return { tls: { ca: authority.certificate, cert: certificate, key }, files };
}

async function save(folder: string, name: string, content: string | Buffer): Promise<string> {
  await writeFile(join(folder, name), content, { mode: 0o600 });
  return join(folder, name);
}
