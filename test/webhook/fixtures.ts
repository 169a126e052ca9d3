import { writeFile } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { defineResource } from 'kubeloop';
import { defineConversionWebhook } from 'kubeloop/webhook';
import { onTestFinished } from 'vitest';
import { z } from 'zod';
import { SecretRedactor } from '../../src/objects/secret-redactor.js';
import { createMetrics } from '../../src/runtime/metrics/registry.js';
import { issueCertificate } from '../../src/support/certificates.js';
import { closeServer, listen } from '../../src/support/listen.js';
import { never, recordingLog } from '../runtime-services/helpers.js';

/** Three versions of a kind, of which the first is stored, and the webhook that converts them. */
export function volumes(group: string) {
  const names = { group, kind: 'Volume', plural: 'volumes', scope: 'Namespaced' } as const;
  const status = z.object({ seen: z.int() });
  const V1 = defineResource({
    ...names,
    version: 'v1',
    storage: true,
    spec: z.object({ size: z.string() }),
    status,
  });
  const V2 = defineResource({
    ...names,
    version: 'v2',
    spec: z.object({ gigabytes: z.int() }),
    status,
  });
  const V3 = defineResource({
    ...names,
    version: 'v3',
    spec: z.object({ megabytes: z.int() }),
    status,
  });
  const conversion = defineConversionWebhook({
    hub: V2,
    spokes: [
      {
        kind: V1,
        toHub({ spec }) {
          if (!/^\d+G$/.test(spec.size)) throw new Error(`${spec.size} is not a size`);
          return { spec: { gigabytes: parseInt(spec.size) } };
        },
        fromHub: ({ spec }) => ({ spec: { size: `${spec.gigabytes}G` } }),
      },
      {
        kind: V3,
        toHub: async ({ spec }) => ({ spec: { gigabytes: spec.megabytes / 1000 } }),
        fromHub: ({ spec, metadata }) => ({
          metadata: { annotations: { ...metadata.annotations, unit: 'MB' } },
          spec: { megabytes: spec.gigabytes * 1000 },
        }),
      },
    ],
  });
  return { V1, V2, V3, conversion };
}

/** Serves an operator's webhooks as the runtime does, until the test ends. */
export async function serve(operator, client, options, namespace = 'default') {
  const { log, lines, find } = recordingLog();
  const metrics = createMetrics();
  onTestFinished(() => metrics.close());
  const host = {
    options: { address: '127.0.0.1:0', ...options },
    client,
    namespace,
    log,
    metrics,
    redactor: new SecretRedactor(),
  };
  const server = await operator.webhooks[0].serve(operator, host);
  onTestFinished(() => server.close(never));
  const address = find('Serving webhook server')[0]!.address!;
  return { ...server, address, metrics, lines, find };
}

export async function writePair(folder: string, authority, commonName: string) {
  const pair = await issueCertificate(authority, {
    commonName,
    hosts: ['127.0.0.1'],
    usage: 'server',
  });
  await writeFile(join(folder, 'tls.key'), pair.key);
  await writeFile(join(folder, 'tls.crt'), pair.certificate);
}

/** Like a Service: each connection goes to the next of the ready addresses, or is dropped. */
export async function balancer(ready: () => string[] | Promise<string[]>) {
  const sockets = new Set<import('node:net').Socket>();
  let turn = 0;
  const forward = async (near) => {
    near.on('error', () => {});
    const addresses = await ready();
    const address = addresses[turn++ % addresses.length];
    if (!address) return near.destroy();
    const far = connect(Number(address.split(':')[1]), '127.0.0.1');
    sockets.add(near.on('close', () => sockets.delete(near) && far.destroy()));
    far.on('error', () => near.destroy());
    near.pipe(far).pipe(near);
  };
  const server = createServer((near) => void forward(near).catch(() => near.destroy()));
  const address = await listen(server, '127.0.0.1:0', 'a test balancer');
  onTestFinished(() => closeServer(server, never));
  return {
    address,
    port: Number(address.split(':')[1]),
    /** Makes the next call shake hands again. */
    async hangUp() {
      await Promise.all(
        [...sockets].map((socket) => new Promise((done) => socket.once('close', done).end())),
      );
    },
  };
}
