import { spawn } from 'node:child_process';
import { createHash, sign, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { vi } from 'vitest';
import { createAuthority, issueCertificate } from '../../src/support/certificates.js';

export const digestOf = (bytes) => `sha256:${createHash('sha256').update(bytes).digest('hex')}`;
export const pullSecretFor = (host: string, password = 'hunter2') => ({
  '.dockerconfigjson': JSON.stringify(
    { auths: { [host]: { username: 'ada', password } } },
    null,
    2,
  ),
});

const oci = 'application/vnd.oci.image';
/** `hunter2`, in bcrypt. */
const passwordHash = '$2b$04$abcdefghijklmnopqrstuuV3duMsC0HpUex6N9qapiuOHHWkwRXVm';

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return `127.0.0.1:${server.address().port}`;
}

/**
 * Three of Distribution's registries on loopback, with one store: `open` has no TLS and no logins,
 * `basic` wants a password, and `bearer` wants a token from a service.
 */
export async function startRegistries() {
  const home = mkdtempSync(join(tmpdir(), 'kubeloop-registry-'));
  const file = (name: string, text: string) => (
    writeFileSync(join(home, name), text),
    join(home, name)
  );
  const authority = await createAuthority({ commonName: 'registry' });
  const hosts = ['127.0.0.1'];
  const served = await issueCertificate(authority, {
    commonName: hosts[0]!,
    hosts,
    usage: 'server',
  });
  const tls = {
    certificate: file('tls.crt', served.certificate),
    key: file('tls.key', served.key),
  };
  const tokens = createServer(({ url, headers }, response) => {
    if (headers.authorization !== `Basic ${btoa('ada:hunter2')}`)
      return void response.writeHead(401).end();
    const query = new URL(url!, 'http://127.0.0.1').searchParams;
    const [type, name, action] = query.get('scope')!.split(':');
    const x5c = [new X509Certificate(authority.certificate).raw.toString('base64')];
    const claims = {
      iss: 'test',
      aud: query.get('service'),
      exp: 2 ** 32,
      access: [{ type, name, actions: [action] }],
    };
    const text = [{ alg: 'ES256', x5c }, claims]
      .map((it) => Buffer.from(JSON.stringify(it)).toString('base64url'))
      .join('.');
    const signature = sign('sha256', Buffer.from(text), {
      key: authority.key,
      dsaEncoding: 'ieee-p1363',
    });
    response.end(JSON.stringify({ token: `${text}.${signature.toString('base64url')}` }));
  });
  const realm = `http://${await listening(tokens)}/token`;
  const stops: (() => unknown)[] = [() => tokens.close().closeAllConnections()];
  async function stop() {
    for (const it of stops) await it();
    rmSync(home, { recursive: true, force: true });
  }
  async function start(name: string, auth?: object, http = {}) {
    const probe = createServer();
    const addr = await listening(probe);
    await once(probe.close(), 'close');
    const storage = { filesystem: { rootdirectory: home } };
    const config = file(
      `${name}.json`,
      JSON.stringify({ version: '0.1', storage, auth, http: { addr, ...http } }),
    );
    const child = spawn('docker-registry', ['serve', config], { stdio: 'ignore' });
    const closed = once(child, 'close');
    stops.push(() => (child.kill('SIGKILL'), closed));
    await vi.waitFor(() => fetch(`http://${addr}/`), { timeout: 30_000 });
    return addr;
  }
  const rootcertbundle = file('ca.crt', authority.certificate);
  const [open, basic, bearer] = await Promise.all([
    start('open'),
    start(
      'basic',
      { htpasswd: { realm: 'test', path: file('users', `ada:${passwordHash}\n`) } },
      { tls },
    ),
    start('bearer', { token: { realm, service: 'test', issuer: 'test', rootcertbundle } }),
  ]).catch(async (error) => {
    await stop();
    throw error;
  });

  async function send(method: string, url: string, body?, type = 'application/octet-stream') {
    const response = await fetch(new URL(url, `http://${open}`), {
      method,
      body,
      headers: { 'content-type': type },
    });
    if (!response.ok) throw new Error(`${method} ${url}: ${await response.text()}`);
    return response;
  }
  async function pushBlob(repository: string, { bytes, ...rest }) {
    const { headers } = await send('POST', `/v2/${repository}/blobs/uploads/`);
    await send('PUT', `${headers.get('location')}&digest=${digestOf(bytes)}`, bytes);
    return {
      mediaType: `${oci}.layer.v1.tar`,
      digest: digestOf(bytes),
      size: bytes.length,
      ...rest,
    };
  }
  async function pushManifest(repository: string, tag: string, manifest) {
    const body = JSON.stringify({ schemaVersion: 2, ...manifest });
    await send('PUT', `/v2/${repository}/manifests/${tag}`, body, manifest.mediaType);
    return { mediaType: manifest.mediaType, digest: digestOf(body), size: body.length };
  }
  /** A layer is its bytes, or `{bytes}` with fields of its descriptor. */
  async function push(
    repository: string,
    layers,
    { tag = 'latest', configType = `${oci}.config.v1+json` } = {},
  ) {
    const blobs = layers.map((it) =>
      pushBlob(repository, Buffer.isBuffer(it) ? { bytes: it } : it),
    );
    return pushManifest(repository, tag, {
      mediaType: `${oci}.manifest.v1+json`,
      layers: await Promise.all(blobs),
      config: await pushBlob(repository, { bytes: Buffer.from('{}'), mediaType: configType }),
    });
  }
  const storedAt = (digest: string) =>
    join(home, 'docker/registry/v2/blobs/sha256', digest.slice(7, 9), digest.slice(7), 'data');
  return {
    open,
    basic,
    bearer,
    caBundle: authority.certificate,
    push,
    pushManifest,
    storedAt,
    stop,
  };
}
