import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { createMetrics } from '../../src/runtime/metrics/registry.js';
import { serveMetrics } from '../../src/runtime/metrics/server.js';
import { serveProbes } from '../../src/runtime/probes.js';
import { createAuthority, issueCertificate } from '../../src/support/certificates.js';
import { closeServer, listen } from '../../src/support/listen.js';
import { get, never, recordingLog, sample } from './helpers.js';

const address = '127.0.0.1:0';

describe('listening', () => {
  test.each(['8080', 'localhost', ':http', ':65536', '::1:80', 'http://localhost:80', ''])(
    'refuses the address %j',
    async (bad) => {
      await expect(listen(createServer(), bad, 'metrics')).rejects.toThrow(
        `cannot serve metrics on "${bad}": write the address like :8080`,
      );
    },
  );

  test('names a port in use', async () => {
    const first = createServer();
    const bound = await listen(first, address, 'tests');
    await expect(listen(createServer(), bound, 'metrics')).rejects.toMatchObject({
      name: 'KubeloopError',
      message: `cannot serve metrics on "${bound}": the port is in use; stop what holds it or choose another`,
    });
    await closeServer(first, never);
  });

  test('a close finishes the request in flight and drops silent connections', async () => {
    const server = createServer();
    const bound = await listen(server, address, 'tests');
    const silent = connect(Number(bound.split(':')[1]), '127.0.0.1').resume();
    const reply = get(`http://${bound}/`);
    const [, response] = await once(server, 'request');
    const closed = closeServer(server, never);
    response.end('x'.repeat(5_000_000));
    await Promise.all([closed, once(silent, 'close')]);
    expect((await reply).body.length).toBe(5_000_000);
  });

  test('a close gives up on a request when its signal aborts', async () => {
    const server = createServer();
    const reply = get(`http://${await listen(server, address, 'tests')}/`).catch((e) => e.code);
    await once(server, 'request');
    await closeServer(server, AbortSignal.timeout(10));
    expect(await reply).toBe('ECONNRESET');
  });
});

describe('probes', () => {
  async function start(liveness, readiness) {
    const { log, lines } = recordingLog();
    const server = await serveProbes({ address, liveness, readiness, log });
    onTestFinished(() => server.close(never));
    return async (path) => {
      const { status, body } = await get(`http://${lines[0]!.addr}${path}`);
      return [status, body];
    };
  }
  const ping = () => {};
  const database = () => Promise.reject(new Error('no route\nto it'));

  test.each([
    ['/healthz', 200, 'ok'],
    ['/healthz/', 200, 'ok'],
    ['/healthz?verbose', 200, '[+]ping ok\nhealthz check passed\n'],
    ['/readyz', 500, '[-]database failed: no route\\nto it\n[+]ping ok\nhealthz check failed\n'],
    ['/readyz?exclude=database', 200, 'ok'],
    [
      '/readyz?exclude=database&exclude=other&verbose=1',
      200,
      '[+]database excluded: ok\n[+]ping ok\nwarn: some health checks cannot be excluded: no matches for "other"\nhealthz check passed\n',
    ],
    ['/readyz/ping', 200, 'ok'],
    ['/readyz/database', 500, 'internal server error: no route\\nto it\n'],
    ['/readyz/constructor', 404, '404 page not found\n'],
    ['/readyz/%', 404, '404 page not found\n'],
    ['//', 404, '404 page not found\n'],
  ])('%s', async (path, status, body) => {
    const probe = await start({ ping }, { ping, database });
    expect(await probe(path)).toEqual([status, body]);
  });

  test('a check that hangs fails', async () => {
    const stuck = vi.fn(() => new Promise(() => {}));
    const probe = await start({ stuck }, {});
    expect(await probe('/readyz')).toEqual([404, '404 page not found\n']);
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const reply = probe('/healthz/stuck');
    while (stuck.mock.calls.length === 0) await new Promise(setImmediate);
    vi.advanceTimersByTime(5000);
    expect(await reply).toEqual([500, 'internal server error: no answer within 5s\n']);
  });
});

describe('metrics', () => {
  function registryForTest() {
    const registry = createMetrics();
    onTestFinished(() => registry.close());
    return registry;
  }

  async function start(options) {
    const { log, find } = recordingLog();
    const registry = registryForTest();
    const client = undefined as never;
    const server = await serveMetrics({ options: { address, ...options }, registry, client, log });
    onTestFinished(() => server.close(never));
    return { host: find('Serving metrics')[0]!.bindAddress, find };
  }

  test('each runtime has its own, and a name gives the same metric again', async () => {
    const [one, two] = [registryForTest(), registryForTest()];
    const options = { name: 'orders_total', help: 'Orders.', labels: ['shop'] };
    one.counter(options).inc({ shop: 'a"\n' });
    one.counter(options).inc({ shop: 'a"\n' }, 2);
    two.counter(options).inc({ shop: 'b' }, 0);
    expect((await one.render()).match(/^orders.*/gm)).toEqual(['orders_total{shop="a\\"\\n"} 3']);
    expect((await two.render()).match(/^orders.*/gm)).toEqual(['orders_total{shop="b"} 0']);
    expect(() => one.gauge(options)).toThrow('metric orders_total is a counter with the labels');
    expect(() => one.gauge({ name: 'a-b', help: 'x' })).toThrow('metric a-b: Invalid metric name');
  });

  test('bucket bounds are spelled as Go spells them', async () => {
    const registry = registryForTest();
    const buckets = [1e-8, 1e-6, 1e-4, 0.25, 1000, 1_048_576];
    registry.histogram({ name: 'wait', help: 'Wait.', buckets }).observe({}, 1);
    expect((await registry.render()).match(/(?<=le=")[^"]+/g)!.join(' ')).toBe(
      '1e-08 1e-06 0.0001 0.25 1000 1.048576e+06 +Inf',
    );
  });

  test('a blocked event loop shows as lag', async () => {
    const registry = registryForTest();
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 400);
    const lag = async () => sample(await registry.render(), 'nodejs_eventloop_lag_max_seconds');
    await expect.poll(lag).toBeGreaterThan(0.29);
  });

  test('a closed registry leaves no timer', () => {
    vi.useFakeTimers();
    onTestFinished(() => void vi.useRealTimers());
    const registry = createMetrics();
    expect(vi.getTimerCount()).toBe(1);
    registry.close();
    expect(vi.getTimerCount()).toBe(0);
  });

  test('are served on their path, over TLS if asked', async () => {
    const { host } = await start({ path: '/m', secure: true });
    const { body, type } = await get(`https://${host}/m`);
    expect(type).toContain('version=0.0.4');
    expect(sample(body, 'process_cpu_seconds_total')).toBeGreaterThan(0);
    expect(sample(body, 'process_resident_memory_bytes')).toBeGreaterThan(1e7);
    expect((await get(`https://${host}/metrics`)).status).toBe(404);
  });

  test('follow the certificate in a folder, and keep it while the files are wrong', async () => {
    const certDir = mkdtempSync(join(tmpdir(), 'kubeloop-certs-'));
    onTestFinished(() => rmSync(certDir, { recursive: true }));
    await expect(start({ certDir })).rejects.toThrow(/tls\.crt: there is no such file/);

    const authority = await createAuthority({ commonName: 'test' });
    const issue = (commonName) => issueCertificate(authority, { commonName, usage: 'server' });
    const [first, second] = [await issue('first'), await issue('second')];
    const save = (name, text) =>
      writeFileSync(join(certDir, name), `\uFEFF${text.replaceAll('\n', '\r\n')}`);
    save('tls.crt', first.certificate);
    save('tls.key', first.key);
    const { host, find } = await start({ certDir });
    const scrape = () => get(`https://${host}/metrics`);

    save('tls.crt', second.certificate);
    await expect.poll(() => find('Keeping the previous')[0]?.error).toContain('key is not that of');
    const during = await scrape();
    expect(during.subject).toBe('first');
    expect(sample(during.body, 'certwatcher_read_certificate_errors_total')).toBeGreaterThan(0);
    save('tls.key', second.key);
    await expect.poll(async () => (await scrape()).subject).toBe('second');
  });
});
