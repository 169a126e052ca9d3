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
  const save = async (name: string, content: string | Buffer): Promise<string> => {
    await writeFile(join(folder, name), content, { mode: 0o600 });
    return join(folder, name);
  };
  const files = {
    ca: await save('ca.crt', authority.certificate),
    certificate: await save('server.crt', serving.certificate),
    key: await save('server.key', serving.key),
    tokenKey: await save('tokens.key', tokenKey.export({ type: 'sec1', format: 'pem' })),
  };
  return { authority, admin, files };
}
