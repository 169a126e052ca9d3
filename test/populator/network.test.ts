import dns from 'node:dns';
import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { connect } from 'node:net';
import { join } from 'node:path';
import { beforeEach, expect, onTestFinished, test, vi } from 'vitest';
import { openerFor } from '../../src/cli/populate/network.js';
import { fillFromUrl } from '../../src/operators/populator/transfer/fill.js';
import { createAuthority, issueCertificate } from '../../src/support/certificates.js';
import { folder } from '../support/command.js';
import { filesIn, serve, serveSecurely } from './rig.js';

const authority = await createAuthority({ commonName: 'ours' });
const stranger = await createAuthority({ commonName: 'theirs' });
const trusting = { KUBELOOP_POPULATE_CA: authority.certificate };
const hello = (_, response) => response.end('hello');

// Loopback is never reached through a proxy, so these tests use a name that only the proxy knows.
beforeEach(() => {
  const lookup = vi.spyOn(dns, 'lookup');
  // Listening looks its address up too.
  lookup.mockImplementation(((host, ...rest) =>
    host === '127.0.0.1'
      ? rest.at(-1)(null, rest[0]?.all ? [{ address: host, family: 4 }] : host, 4)
      : rest.at(-1)(new Error(`looked up ${host}`))) as never);
  return () => lookup.mockRestore();
});

async function fetched(origin: string, env: NodeJS.ProcessEnv, more = {}) {
  const path = folder();
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  await fillFromUrl(`${origin}/f`, {
    path,
    block: false,
    clean: false,
    open: openerFor(env),
    retries: 0,
    stallTimeout: 30_000,
    signal: stop.signal,
    log() {},
    progress: { received() {}, expect() {} },
    ...more,
  });
  return filesIn(path).f;
}

/** Tunnels to 127.0.0.1 whatever the name, and answers plain requests itself. */
async function startProxy({ secure = false, answer = 'HTTP/1.1 200 OK\r\n\r\n' } = {}) {
  const asked: unknown[] = [];
  const note = ({ method, url, headers }) =>
    asked.push([method, url, headers['proxy-authorization'], headers['x-key']]);
  const { certificate: cert, key } = await issueCertificate(authority, {
    commonName: 'proxy',
    hosts: ['127.0.0.1'],
    usage: 'server',
  });
  const server: http.Server = secure ? https.createServer({ cert, key }) : http.createServer();
  server.on('request', (request, response) => note(request) && response.end('from the proxy'));
  server.on('connect', (request, socket) => {
    note(request);
    onTestFinished(() => void socket.destroy());
    socket.on('error', () => {}).write(answer);
    if (!answer.includes('200')) return;
    const onward = connect(Number(request.url!.split(':')[1]), '127.0.0.1').on('error', () => {});
    socket.pipe(onward).pipe(socket);
  });
  onTestFinished(() => server.close().closeAllConnections());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as { port: number };
  return { asked, url: `${secure ? 'https' : 'http'}://me:p%40ss@127.0.0.1:${port}` };
}

test('an unknown authority is refused at once, with the fix', async () => {
  const origin = await serveSecurely(authority, hello);
  const log = vi.fn();
  for (const env of [{}, { KUBELOOP_POPULATE_CA: stranger.certificate }])
    await expect(fetched(origin, env, { retries: 5, log })).rejects.toThrow(
      /not trusted.*caBundle/,
    );
  expect(log).not.toHaveBeenCalled();
  const misnamed = await serveSecurely(authority, hello, 'other.test');
  await expect(fetched(misnamed, trusting)).rejects.toThrow(/not trusted.*does not match/);
});

test('a caBundle is trusted however it was saved, beside NODE_EXTRA_CA_CERTS', async () => {
  const origin = await serveSecurely(authority, hello);
  const pem = authority.certificate;
  for (const bundle of [
    `# Two\n${stranger.certificate}${pem}`,
    `\uFEFF${pem.replaceAll('\n', '\r\n')}`,
    pem.replaceAll('\n', ' '),
    Buffer.from(pem).toString('base64'),
  ])
    expect(await fetched(origin, { KUBELOOP_POPULATE_CA: bundle })).toBe('hello');
  const NODE_EXTRA_CA_CERTS = join(folder({ pem }), 'pem');
  const both = { KUBELOOP_POPULATE_CA: stranger.certificate, NODE_EXTRA_CA_CERTS };
  expect(await fetched(origin, both)).toBe('hello');
  await expect(fetched(origin, { KUBELOOP_POPULATE_CA: 'none' })).rejects.toThrow('no PEM');
});

test.each([false, true])(
  'a proxy (with TLS: %s) gets its own login, and sees into no tunnel',
  async (secure) => {
    const { url, asked } = await startProxy({ secure });
    const seen: unknown[] = [];
    const listener = ({ headers }, response) => {
      seen.push(headers['proxy-authorization'], headers['x-key']);
      response.end('hello');
    };
    const { port } = new URL(await serveSecurely(authority, listener, 'files.test'));
    const env = { ...trusting, HTTPS_PROXY: url, http_proxy: url };
    const secretDir = folder({ 'X-Key': 'k' });
    expect(await fetched(`https://files.test:${port}`, env, { secretDir })).toBe('hello');
    expect(await fetched('http://files.test', env)).toBe('from the proxy');
    const login = `Basic ${btoa('me:p@ss')}`;
    expect(asked).toEqual([
      ['CONNECT', `files.test:${port}`, login, undefined],
      ['GET', 'http://files.test/f', login, undefined],
    ]);
    expect(seen).toEqual([undefined, 'k']);
    await expect(fetched(`https://other.test:${port}`, env)).rejects.toThrow('does not match');
    await expect(fetched('http://files.test', { ...env, NO_PROXY: '.test' })).rejects.toThrow(
      'looked up',
    );
    expect(await fetched(await serve(hello), env)).toBe('hello');
  },
);

test('a proxy that refuses or is silent is named without its password', async () => {
  const refusing = await startProxy({ answer: 'HTTP/1.1 407 No\r\n\r\n' });
  await expect(fetched('https://files.test', { HTTPS_PROXY: refusing.url })).rejects.toThrow(
    /^[^@]*through the proxy 127[^@]*407[^@]*$/,
  );
  const silent = await startProxy({ answer: '' });
  await expect(
    fetched('https://files.test', { HTTPS_PROXY: silent.url }, { stallTimeout: 100 }),
  ).rejects.toThrow('nothing arrived');
});
