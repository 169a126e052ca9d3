import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { connect, createServer } from 'node:tls';
import { expect, onTestFinished, test } from 'vitest';
import { createAuthority, issueCertificate, type KeyPair } from '../../src/support/certificates.js';

const authority = await createAuthority({ commonName: 'test' });
const issue = (options, issuer = authority) =>
  issueCertificate(issuer, { commonName: 'x', usage: 'server', hosts: ['127.0.0.1'], ...options });

/** The client's subject, as a server that demands a certificate sees it. */
async function handshake(serving: KeyPair, client: KeyPair) {
  const settings = ({ certificate, key }: KeyPair) => ({
    ca: authority.certificate,
    cert: certificate,
    key,
  });
  const server = createServer({ ...settings(serving), requestCert: true }, (socket) =>
    socket.end(JSON.stringify(socket.getPeerCertificate().subject)),
  ).listen(0, '127.0.0.1');
  onTestFinished(() => void server.close());
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  return JSON.parse(await text(connect({ ...settings(client), host: '127.0.0.1', port })));
}

test('a server and a client trust each other, and names stay text', async () => {
  const subject = { CN: '#a,O="b\\ é', O: ['one', 'system:two'] };
  const client = await issue({ usage: 'client', commonName: subject.CN, organizations: subject.O });
  expect(await handshake(await issue({}), client)).toEqual(subject);
});

test.each([
  [{ hosts: ['example.com'] }, 'ERR_TLS_CERT_ALTNAME_INVALID'],
  [{ usage: 'client' }, 'INVALID_PURPOSE'],
  [{ notBefore: new Date(Date.now() - 60_000), lifetime: 1000 }, 'CERT_HAS_EXPIRED'],
])('a server certificate is refused: %#', async (options, code) => {
  await expect(
    handshake(await issue(options), await issue({ usage: 'client' })),
  ).rejects.toMatchObject({ code });
});

test('a certificate is backdated, lives as long as asked, and names its own authority', async () => {
  const issued = new X509Certificate((await issue({ lifetime: 3_600_000 })).certificate);
  const minutesFromNow = (time: string) => Math.round((Date.parse(time) - Date.now()) / 60_000);
  expect([issued.validFrom, issued.validTo].map(minutesFromNow)).toEqual([-5, 60]);
  const namesake = await createAuthority({ commonName: 'test' });
  expect(issued.checkIssued(new X509Certificate(authority.certificate))).toBe(true);
  expect(issued.checkIssued(new X509Certificate(namesake.certificate))).toBe(false);
});
