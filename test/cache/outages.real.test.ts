import { setTimeout as wait } from 'node:timers/promises';
import { defineController, defineOperator, type Connection } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startCluster, type RealCluster } from 'kubeloop/testing';
import { afterAll, beforeAll, describe, test, type TestContext } from 'vitest';
import { decodeEvent } from '../../src/client/protobuf/envelope.js';
import { background, freshNamespace, gate } from '../support/operators.js';
import { httpProxy, tcpProxy } from '../support/proxies.js';

let cluster: RealCluster;
beforeAll(async () => {
  cluster = await startCluster({
    apiServerFlags: ['--watch-cache=false', '--feature-gates=WatchList=false'],
  });
});
afterAll(() => cluster?.stop());

/** An operator, with every default, whose view of a namespace is compared with the truth. */
async function mirror(connection: Connection, { expect, onTestFinished }: TestContext) {
  const { client } = cluster;
  const namespace = await freshNamespace(client);
  const put = (name: string, text: string) =>
    client.apply(ConfigMap, { metadata: { namespace, name }, data: { text } });
  // If the newest object were replaced, the check of the history at a resume would list again.
  for (const name of ['deleted', 'replaced', 'edited']) await put(name, 'old');
  const seen: Record<string, string | undefined> = {};
  const controller = defineController({
    name: 'mirror',
    for: { kind: ConfigMap, namespaces: [namespace] },
    reconcile: ({ metadata, data }) => void (seen[metadata.name] = data?.text),
    gone: ({ name }) => delete seen[name],
  });
  const operator = background(defineOperator({ name: 'mirror', controllers: [controller] }), {
    connection,
  });
  onTestFinished(() => operator.stop());
  await expect.poll(() => seen).toEqual({ edited: 'old', deleted: 'old', replaced: 'old' });
  return {
    operator,
    async change(text = 'new') {
      await put('edited', text);
      await put('created', text);
      await client.delete(ConfigMap, { namespace, name: 'deleted' });
      await client.delete(ConfigMap, { namespace, name: 'replaced' });
      return put('replaced', text);
    },
    async caughtUp(text = 'new') {
      const since = performance.now();
      await expect
        .poll(() => seen, { timeout: 60_000 })
        .toEqual({ edited: text, created: text, replaced: text });
      return Math.round(performance.now() - since);
    },
  };
}

async function behindTcp(connection: Connection, context: TestContext) {
  const proxy = await tcpProxy(connection);
  context.onTestFinished(() => proxy.close());
  return { proxy, ...(await mirror(proxy.connection, context)) };
}

async function plainHttp(context: TestContext) {
  const proxy = await httpProxy(cluster.connection);
  context.onTestFinished(() => proxy.close());
  return proxy;
}

describe.concurrent(
  'changes made during an outage are reconciled within 60 s of its end',
  { timeout: 150_000 },
  () => {
    test('45 s of refused connections, reported once', async (context) => {
      const { proxy, operator, change, caughtUp } = await behindTcp(cluster.connection, context);
      proxy.refuse();
      // The outage's length is the fault under test.
      await Promise.all([change(), wait(45_000)]);
      await proxy.heal();
      await context.annotate(`caught up in ${await caughtUp()} ms`);
      context
        .expect(operator.errors().map(({ msg }) => msg))
        .toEqual([context.expect.stringMatching(/^cannot use https:.*refused/)]);
    });

    test.for(['HTTP/2', 'HTTP/1.1'])('a silent stall of %s', async (protocol, context) => {
      const { connection } = protocol === 'HTTP/2' ? cluster : await plainHttp(context);
      const { proxy, change, caughtUp } = await behindTcp(connection, context);
      proxy.stall();
      await change();
      await proxy.heal();
      await context.annotate(`caught up in ${await caughtUp()} ms`);
    });

    test('resets', async (context) => {
      const { proxy, change, caughtUp } = await behindTcp(cluster.connection, context);
      for (const text of ['a', 'b', 'c']) {
        proxy.reset();
        await change(text);
        proxy.reset();
        await caughtUp(text);
      }
    });

    test('a watch cut inside a character resumes with no list and no loss', async (context) => {
      const proxy = await plainHttp(context);
      let cuts = 0;
      proxy.intercept = async ({ isWatch, forward, response }) => {
        if (!isWatch || cuts > 0) return false;
        const reply = await forward();
        response.writeHead(200, reply.headers).flushHeaders();
        reply
          .on('error', () => {})
          .once('data', (chunk: Buffer) => {
            cuts++;
            response.write(chunk.subarray(0, chunk.indexOf('🦊') + 2), () => response.destroy());
          });
        return true;
      };
      const { change, caughtUp } = await mirror(proxy.connection, context);
      await change('füchse 🦊');
      await caughtUp('füchse 🦊');
      // The first list is the streamed one, which this server refuses.
      const requests = proxy.seen.filter(({ url }) => url.pathname.endsWith('/configmaps'));
      const sortOf = ({ isWatch, url }) =>
        isWatch ? 'watch' : url.searchParams.get('limit') === '1' ? 'check' : 'list';
      context.expect(requests.map(sortOf)).toEqual(['list', 'list', 'watch', 'watch', 'check']);
    });
  },
);

test('after a real 410, it lists again and reports the deletions that it missed', async (context) => {
  const proxy = await plainHttp(context);
  const compacted = gate();
  const sent: Buffer[] = [];
  let watches = 0;
  proxy.intercept = async ({ isWatch, forward, response }) => {
    if (!isWatch || ++watches > 2) return false;
    response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
    await compacted.passed;
    if (watches === 1) return !!response.end();
    (await forward()).on('data', (chunk) => sent.push(chunk)).pipe(response);
    return true;
  };
  const { change, caughtUp } = await mirror(proxy.connection, context);
  const { metadata } = await change();
  await cluster.postToEtcd('/v3/kv/compaction', {
    revision: metadata.resourceVersion,
    physical: true,
  });
  compacted.open();
  await caughtUp();
  context
    .expect(decodeEvent(Buffer.concat(sent).subarray(4), {}))
    .toMatchObject({ type: 'ERROR', object: { code: 410, reason: 'Expired' } });
});
