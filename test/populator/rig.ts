import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { createServer, type RequestListener, type Server } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { join } from 'node:path';
import { defineResource, type Client, type Resource } from 'kubeloop';
import { Event, PersistentVolumeClaim, Pod } from 'kubeloop/api/core/v1';
import { packTar } from 'modern-tar';
import { expect, onTestFinished } from 'vitest';
import { openerFor } from '../../src/cli/populate/network.js';
import { fillFromUrl } from '../../src/operators/populator/transfer/fill.js';
import { issueCertificate, type KeyPair } from '../../src/support/certificates.js';
import { folder, root } from '../support/command.js';

export const kubeloopImage = { entrypoint: [process.execPath, join(root, 'dist/cli/main.js')] };

export const Grant = defineResource({
  group: 'gateway.networking.k8s.io',
  version: 'v1beta1',
  kind: 'ReferenceGrant',
  plural: 'referencegrants',
  scope: 'Namespaced',
  annotations: { 'api-approved.kubernetes.io': 'unapproved, for tests' },
});

export function grantFor({ group, kind }: Resource, namespace: string, claimNamespace: string) {
  const from = [{ group: '', kind: 'PersistentVolumeClaim', namespace: claimNamespace }];
  return { metadata: { namespace, name: 'grant' }, spec: { from, to: [{ group, kind }] } };
}

export function claimFor({ group, kind }: Resource, name: string, spec: object = {}, ref = {}) {
  return {
    metadata: { name: `claim-${randomUUID().slice(0, 8)}` },
    spec: {
      accessModes: ['ReadWriteOnce' as const],
      resources: { requests: { storage: '1Mi' } },
      storageClassName: 'immediate',
      dataSourceRef: { apiGroup: group, kind, name, ...ref },
      ...spec,
    },
  };
}

/** A Pod that never runs, but makes the scheduler select a node for the claim. */
export function consume(client: Client, { metadata: { name } }) {
  const volumes = [{ name: 'data', persistentVolumeClaim: { claimName: name } }];
  const spec = { containers: [{ name: 'app', image: 'app' }], volumes };
  return client.create(Pod, { metadata: { name: `user-of-${name}` }, spec });
}

export function observe(client: Client) {
  const leftovers = async ({ metadata: { uid } }) =>
    [...(await client.list(Pod)), ...(await client.list(PersistentVolumeClaim))]
      .map(({ metadata }) => metadata.name)
      .filter((name) => name.endsWith(uid));
  const events = async ({ metadata: { uid } }, reason: string) =>
    (await client.list(Event)).filter(
      (it) => it.involvedObject.uid === uid && it.reason === reason,
    );
  const state = async (claim) => {
    const { metadata, status } = (await client.get(PersistentVolumeClaim, claim))!;
    const isProtected = metadata.finalizers?.some((it) =>
      it.endsWith('populate-target-protection'),
    );
    return `${status?.phase}${isProtected ? ', protected' : ''}`;
  };
  return {
    leftovers,
    events,
    state,
    /** Waits for an Event, and gives its message. */
    told: async (claim, reason: string) => {
      await expect.poll(() => events(claim, reason)).not.toEqual([]);
      return (await events(claim, reason)).map(({ message }) => message).join('\n');
    },
    /** Waits until the claim is bound and all is cleaned up. */
    finished: async (claim) => {
      await expect.poll(() => state(claim), { timeout: 50_000, interval: 100 }).toBe('Bound');
      expect(await leftovers(claim)).toEqual([]);
      return (await client.get(PersistentVolumeClaim, claim))!;
    },
  };
}

export function filesIn(path: string) {
  const names = readdirSync(path, { recursive: true, encoding: 'utf8' });
  return Object.fromEntries(
    names
      .filter((name) => statSync(join(path, name), { throwIfNoEntry: false })?.isFile())
      .map((name) => [name, readFileSync(join(path, name), 'utf8')]),
  );
}

/** An entry is `[name, text]` or a header. */
export async function tar(...entries) {
  const packed = await packTar(
    entries.map((entry) =>
      Array.isArray(entry)
        ? { header: { name: entry[0], size: Buffer.byteLength(entry[1]) }, body: entry[1] }
        : { header: { size: 0, ...entry } },
    ),
  );
  return Buffer.from(packed);
}

/** Serves on loopback until the test ends, and gives the origin. */
export function serve(listener: RequestListener) {
  return listen('http', createServer(listener));
}

export async function serveSecurely(
  authority: KeyPair,
  listener: RequestListener,
  host = '127.0.0.1',
) {
  const { certificate: cert, key } = await issueCertificate(authority, {
    commonName: host,
    hosts: [host],
    usage: 'server',
  });
  return listen('https', createSecureServer({ cert, key }, listener));
}

async function listen(scheme: string, server: Server) {
  server.listen(0, '127.0.0.1');
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `${scheme}://127.0.0.1:${(server.address() as { port: number }).port}`;
}

export function optionsWith(more: object = {}) {
  return {
    path: join(folder(), 'volume'),
    block: false,
    clean: false,
    open: openerFor({}),
    retries: 1,
    stallTimeout: 30_000,
    signal: new AbortController().signal,
    log() {},
    progress: { received() {}, expect() {} },
    ...more,
  };
}

/** Fills a new volume from a listener, or from bytes, and gives its path. */
export async function fill(name: string, content, more: object = {}) {
  const origin = await serve(
    typeof content === 'function' ? content : (_, response) => response.end(content),
  );
  const options = optionsWith(more);
  await fillFromUrl(`${origin}/${name}`, options);
  return options.path;
}
