import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { createAuthority, issueCertificate } from '../../../src/support/certificates.js';

/** Serves `answer(request)` as a webhook until the test ends, and gives its `clientConfig`. */
export async function serveWebhook(answer) {
  const authority = await createAuthority({ commonName: 'test' });
  const pair = await issueCertificate(authority, {
    commonName: 'webhook',
    hosts: ['127.0.0.1'],
    usage: 'server',
  });
  const server = createServer({ cert: pair.certificate, key: pair.key }, (incoming, outgoing) => {
    // A caller may give up before its request has been read.
    const hungUp = () => outgoing.destroy();
    void json(incoming).then(async ({ apiVersion, kind, request }) => {
      const response = { uid: request.uid, ...(await answer(request)) };
      outgoing.setHeader('content-type', 'application/json');
      outgoing.end(JSON.stringify({ apiVersion, kind, response }));
    }, hungUp);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return {
    url: `https://127.0.0.1:${server.address().port}/hook`,
    caBundle: btoa(authority.certificate),
  };
}
