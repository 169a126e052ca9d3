import 'reflect-metadata';
import { KeyObject, webcrypto, X509Certificate } from 'node:crypto';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { createServer } from 'node:net';
import type { TLSSocket } from 'node:tls';
import * as x509 from '@peculiar/x509';
import fc from 'fast-check';
import { beforeAll, describe, expect, test } from 'vitest';
import { proxyFor } from '../../src/client/dial/proxy-choice.js';
import { createAuthority, issueCertificate } from '../../src/support/certificates.js';
import { httpProxy } from './proxies.js';
import { failureOf, listen, open, scratch } from './support.js';

let authority;
beforeAll(async () => void (authority = await createAuthority({ commonName: 'cluster' })));

const expired = { notBefore: new Date('2020-01-01'), lifetime: 1000 };
const issue = (options = {}, issuer = authority) =>
  issueCertificate(issuer, { commonName: 'a', hosts: ['127.0.0.1'], usage: 'server', ...options });

async function serve({ certificate: cert, key }, host = '127.0.0.1') {
  const seen: unknown[] = [];
  const server = createHttpsServer({ cert, key }, ({ socket, headers }, response) => {
    seen.push({ name: (socket as TLSSocket).servername, authorization: headers.authorization });
    response.end('ok');
  });
  const listening = await listen(server, host);
  const url = `https://${host.includes(':') ? `[${host}]` : host}:${listening.port}`;
  return Object.assign(listening, { seen, url, server });
}

const call = (server, tls = {}, more = {}) =>
  open({
    connection: { server, tls: { ca: authority.certificate, ...tls }, ...more },
  }).request('/');

describe("the server's certificate", () => {
  const untrusted = /not signed by a trusted authority/;
  const twin = () => createAuthority({ commonName: 'cluster' });
  const withChain = (pair, issuer) => ({
    ...pair,
    certificate: pair.certificate + issuer.certificate,
  });
  const faults = {
    'for another name': () => issue({ hosts: ['other.test'] }),
    'with the name as its common name only': () => issue({ commonName: '127.0.0.1', hosts: [] }),
    expired: () => issue(expired),
    'not valid yet': () => issue({ notBefore: new Date('2099-01-01') }),
    'expired, for another name': () => issue({ ...expired, hosts: ['other.test'] }),
    'from another authority': async () => issue({}, await twin()),
    'expired, from another authority that it presents': async () => {
      const other = await twin();
      return withChain(await issue(expired, other), other);
    },
    'expired, from a certificate that is no authority': async () => {
      const leaf = await issue({ commonName: 'leaf' });
      return withChain(await issue(expired, leaf), leaf);
    },
    'expired, for clients': () => issue({ ...expired, usage: 'client' }),
    'expired, with a damaged signature': async () => {
      const { certificate, key } = await issue(expired);
      const bytes = Buffer.from(new X509Certificate(certificate).raw);
      bytes[bytes.length - 1]! ^= 1;
      return { certificate: new X509Certificate(bytes).toString(), key };
    },
  };

  test.each<[keyof typeof faults, string[], RegExp]>([
    ['for another name', ['name'], /for DNS:other\.test, not for 127\.0\.0\.1.*tls-server-name/],
    ['with the name as its common name only', ['name'], /for no name/],
    ['expired', ['validity'], /has expired/],
    ['not valid yet', ['validity'], /is not valid yet/],
    ['expired, for another name', ['name', 'validity'], /has expired/],
    ['from another authority', ['all'], untrusted],
    ['expired, from another authority that it presents', ['all'], untrusted],
    ['expired, from a certificate that is no authority', ['all'], untrusted],
    ['expired, for clients', ['all'], untrusted],
    ['expired, with a damaged signature', ['all'], untrusted],
  ])('one %s passes only with skip %j', async (fault, needed, expected) => {
    const server = await serve(await faults[fault]());
    expect(await failureOf(call(server.url))).toMatch(expected);
    await expect.poll(() => server.sockets.size).toBe(0);
    expect(server.seen).toEqual([]);
    for (const skip of [['name'], ['validity'], ['name', 'validity'], ['all']]) {
      const passes = skip.includes('all') || needed.every((check) => skip.includes(check));
      const outcome = await call(server.url, { skip }).catch(() => 'refused');
      expect(outcome, skip.join()).toBe(passes ? 'ok' : 'refused');
    }
  });

  test('serverName is asked for and verified; an address is never sent as a name', async () => {
    const server = await serve(await issue({ hosts: ['api.test', '127.0.0.1'] }));
    await call(server.url, { serverName: 'api.test' });
    await call(server.url);
    expect(server.seen).toEqual([{ name: 'api.test' }, { name: false }]);
    expect(await failureOf(call(server.url, { serverName: 'b.test' }))).toMatch(/not for b\.test/);
  });

  test('an IPv6 server is verified by its address', async () => {
    const [proxy, server] = [await httpProxy(), await serve(await issue({ hosts: ['::1'] }))];
    const proxyUrl = `http://127.0.0.1:${proxy.port}`;
    expect(await call(`https://[::1]:${server.port}`, {}, { proxyUrl })).toBe('ok');
    expect(proxy.asked).toContain(`[::1]:${server.port}`);
  });

  test('a CA file is read again for a new connection', async () => {
    const folder = scratch();
    const server = await serve(await issue());
    const caFile = folder.write('ca.crt', authority.certificate);
    const client = open({ connection: { server: server.url, tls: { caFile } } });
    const reconnect = () => {
      server.server.closeAllConnections();
      return client.request('/');
    };
    await client.request('/');
    const next = await twin();
    const { certificate: cert, key } = await issue({}, next);
    server.server.setSecureContext({ cert, key });
    expect(await failureOf(reconnect())).toMatch(untrusted);
    folder.write('ca.crt', next.certificate);
    expect(await reconnect()).toBe('ok');
    folder.write('ca.crt', '');
    expect(await reconnect()).toBe('ok');
  });

  describe('with authorities of one name and no key identifiers', () => {
    const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
    async function bare(name, issuer?, more = {}) {
      const keys = await webcrypto.subtle.generateKey(algorithm, true, ['sign']);
      const extension = name.startsWith('CN=server')
        ? new x509.SubjectAlternativeNameExtension([{ type: 'ip', value: '127.0.0.1' }])
        : new x509.BasicConstraintsExtension(true, undefined, true);
      const made = await x509.X509CertificateGenerator.create({
        subject: name,
        issuer: issuer?.name ?? name,
        notBefore: new Date('2020-01-01'),
        notAfter: new Date('2099-01-01'),
        publicKey: keys.publicKey,
        signingKey: (issuer?.keys ?? keys).privateKey,
        signingAlgorithm: algorithm,
        extensions: [extension],
        ...more,
      });
      const key = KeyObject.from(keys.privateKey).export({ type: 'pkcs8', format: 'pem' });
      return { name, keys, key, certificate: `${made.toString('pem')}\n` };
    }
    const bundle = (...pairs) => ({ ca: pairs.map((it) => it.certificate).join('') });

    test('any of the bundle may have signed, so a rotation breaks nothing', async () => {
      const [before, after] = [await bare('CN=ca'), await bare('CN=ca')];
      const middle = await bare('CN=middle', after);
      const server = await serve(await bare('CN=server', before));
      const clients = [bundle(before, after), bundle(after, before)].map((tls) =>
        open({ connection: { server: server.url, tls } }),
      );
      for (const client of clients) expect(await client.request('/')).toBe('ok');
      const { certificate: cert, key } = withChain(await bare('CN=server', middle), middle);
      server.server.setSecureContext({ cert, key });
      server.server.closeAllConnections();
      for (const client of clients) expect(await client.request('/')).toBe('ok');
    });

    test('every other check still holds', async () => {
      const [first, second, stranger] = await Promise.all([1, 2, 3].map(() => bare('CN=ca')));
      const forged = await serve(withChain(await bare('CN=server', stranger), stranger));
      const old = await serve(await bare('CN=server', first, { notAfter: new Date('2021') }));
      const good = await serve(await bare('CN=server', first));
      for (const tls of [bundle(first, second), bundle(second, first)]) {
        expect(await failureOf(call(forged.url, tls))).toMatch(untrusted);
        expect(await failureOf(call(old.url, tls))).toMatch(/has expired/);
        expect(await failureOf(call(good.url, { ...tls, serverName: 'b' }))).toMatch(/not for b/);
      }
      expect([forged, old, good].flatMap(({ seen }) => seen)).toEqual([]);
    });
  });

  test('a damaged block of a bundle is skipped', async () => {
    const { url } = await serve(await issue());
    const damaged = '-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n';
    expect(await call(url, { ca: `${damaged}# next\r\n${authority.certificate}` })).toBe('ok');
  });

  test('a CA that is none is named as the cause', async () => {
    const { url } = await serve(await issue());
    expect(await failureOf(call(url, { ca: 'hush' }))).toMatch(/holds no PEM certificate/);
  });
});

test('credentials go to https servers only', async () => {
  const credentials = { username: 'ann', password: 'pö' };
  const secure = await serve(await issue());
  await call(secure.url, {}, { credentials });
  expect(secure.seen).toMatchObject([{ authorization: 'Basic YW5uOnDDtg==' }]);
  const { port } = await listen(
    createHttpServer(({ headers }, response) => response.end(headers.authorization ?? 'none')),
  );
  expect(await call(`http://127.0.0.1:${port}`, {}, { credentials })).toBe('none');
});

describe('a failed dial', () => {
  test('says that the port is closed, or does not speak TLS', async () => {
    const server = createHttpServer();
    const url = `https://127.0.0.1:${(await listen(server)).port}`;
    expect(await failureOf(call(url))).toMatch(/does not speak TLS/);
    server.close();
    expect(await failureOf(call(url))).toMatch(/127\.0\.0\.1.*connection refused.*; check/);
  });

  describe.each([undefined, 'http', 'https', 'socks5'])('with the proxy %s', (scheme) => {
    const attempt = (port, connect) => {
      const proxyUrl = scheme && `${scheme}://127.0.0.1:${port}`;
      const connection = { server: `https://127.0.0.1:${port}`, proxyUrl };
      return failureOf(open({ connection, timeouts: { connect } }).request('/'));
    };

    test('leaves no socket to a peer that stays silent', async () => {
      const peer = await listen(createServer((socket) => socket.resume()));
      expect(await attempt(peer.port, 500)).toMatch(/within 500ms/);
      await expect.poll(() => [peer.accepted, peer.sockets.size]).toEqual([1, 0]);
    });

    test('does not wait for a peer that has hung up', async () => {
      const peer = await listen(createServer((socket) => socket.resume().end()));
      expect(await attempt(peer.port, 20_000)).toMatch(/closed/);
    });
  });
});

describe('the proxy variables', () => {
  const chosen = (server, env) => proxyFor(new URL(server), undefined, env)?.href;
  const isExempt = (server, NO_PROXY) => !chosen(server, { HTTPS_PROXY: 'proxy', NO_PROXY });

  test('go by the scheme, and upper case wins', () => {
    const env = { HTTPS_PROXY: 'socks5://a:1', https_proxy: 'b', http_proxy: 'c:3128' };
    expect(chosen('https://api.test', env)).toBe('socks5://a:1');
    expect(chosen('http://api.test', env)).toBe('http://c:3128/');
    expect(chosen('https://api.test', { HTTP_PROXY: 'c' })).toBeUndefined();
    expect(() => chosen('https://api.test', { HTTPS_PROXY: 'ftp://me:hush@a' })).toThrow(
      /^HTTPS_PROXY is not an http, https or socks5 URL; write it as http:\/\/host:port$/,
    );
  });

  test.each([
    ['', 'localhost 127.0.0.2 [::1]', 'api.test 192.0.2.1'],
    ['*', 'api.test 192.0.2.1', ''],
    ['Corp.test', 'corp.test api.corp.test:1', 'mycorp.test'],
    ['.corp.test', 'api.corp.test', 'corp.test'],
    ['*.corp.test', 'a.b.corp.test', 'corp.test'],
    [' a.test , ,b.test:6443,', 'a.test b.test:6443', 'b.test c.test'],
    ['192.0.2.1:443', '192.0.2.1', '192.0.2.1:6443 192.0.2.10'],
    ['192.0.2.0/25', '192.0.2.127', '192.0.2.128 api.test [2001:db8::1]'],
    ['2001:db8::/64', '[2001:db8::9]', '[2001:db8:1::9] 192.0.2.1'],
    ['2001:db8:0::1,[2001:db8::2]:1', '[2001:db8::1] [2001:db8::2]:1', '[2001:db8::2]'],
    ['192.0.2.0/33,2.1', '', '192.0.2.1'],
  ])('NO_PROXY=%j', (list, direct, proxied) => {
    const hosts = `${direct} ${proxied}`.trim().split(' ');
    expect(hosts.filter((host) => isExempt(`https://${host}`, list)).join(' ')).toBe(direct);
  });

  test('no other entry of NO_PROXY spoils a good one', () => {
    const entry = fc.oneof(fc.string(), fc.stringMatching(/^[\d.:/[\]%a-f]+$/), fc.ipV6());
    fc.assert(
      fc.property(fc.array(entry), (others) => {
        expect(isExempt('https://192.0.2.1', [...others, '192.0.2.0/24'].join())).toBe(true);
      }),
    );
  });
});
