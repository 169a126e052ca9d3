import { once } from 'node:events';
import { mkdirSync, mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import type { AddressInfo, Server, Socket } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { createClient } from 'kubeloop';
import { expect, onTestFinished } from 'vitest';
import { KubeloopError } from '../../src/support/errors.js';
import { createLogger } from '../../src/support/log.js';

export const base64 = (text) => Buffer.from(text).toString('base64');

/** A folder for one test. `write` replaces a file in one step, and gives its path. */
export function scratch() {
  const path = mkdtempSync(join(tmpdir(), 'kubeloop-credentials-'));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  const write = (name, content, mode = 0o600) => {
    const file = join(path, name);
    mkdirSync(dirname(file), { recursive: true });
    const plain = typeof content === 'string' || Buffer.isBuffer(content);
    writeFileSync(`${file}.new`, plain ? content : JSON.stringify(content), { mode });
    renameSync(`${file}.new`, file);
    return file;
  };
  return { path, write };
}

export function kubeconfigOf(cluster, user = {}, context = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'here',
    contexts: [{ name: 'here', context: { cluster: 'east', user: 'me', ...context } }],
    clusters: [{ name: 'east', cluster }],
    users: [{ name: 'me', user }],
  };
}

export function clusterEntry({ connection }) {
  return { server: connection.server, 'certificate-authority-data': base64(connection.tls.ca) };
}

export function certificateEntry({ certificate, key }) {
  return { 'client-certificate-data': base64(certificate), 'client-key-data': base64(key) };
}

/** A client that is closed with the test, and the lines of its log. */
export function open(options) {
  const lines: string[] = [];
  const log = createLogger({ level: 'debug', output: { write: (line) => lines.push(line) } });
  const client = createClient({ log, ...options });
  onTestFinished(() => client.close());
  return Object.assign(client, { lines });
}

/** Who the server takes the client for. */
export async function userOf(client) {
  const review = await client.request('/apis/authentication.k8s.io/v1/selfsubjectreviews', {
    method: 'POST',
    body: { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' },
  });
  return review.status.userInfo;
}

export const nameOf = async (client) => (await userOf(client)).username;

/** The message of an explained failure: one line, without the word that tests put in secrets. */
export async function failureOf(work: Promise<unknown>): Promise<string> {
  const error = await work.then(
    () => 'no failure',
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(KubeloopError);
  expect(error.message).not.toMatch(/\n|hush/);
  return error.message;
}

/** Listens on loopback until the test ends. `sockets` holds the open connections. */
export async function listen(server: Server, host = '127.0.0.1') {
  const sockets = new Set<Socket>();
  const state = { sockets, accepted: 0, port: 0 };
  server.on('connection', (socket) => {
    state.accepted++;
    sockets.add(socket);
    socket.on('error', () => {}).on('close', () => sockets.delete(socket));
  });
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  await once(server.listen(0, host), 'listening');
  state.port = (server.address() as AddressInfo).port;
  return state;
}
