import { gzipSync } from 'node:zlib';
import { defineController } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { fixedClusters } from 'kubeloop/clusters';
import { describe, expect, test } from 'vitest';
import {
  fake,
  frontOf,
  httpServer,
  member,
  observer,
  operate,
  silentServer,
  spread,
  spreader,
  versionIn,
} from './rig.js';

function reply(response, body, code = 200, headers = {}) {
  response.writeHead(code, { 'content-type': 'application/json', ...headers });
  return response.end(Buffer.isBuffer(body) ? body : JSON.stringify(body));
}

/** Spreads to a good member and to one more. */
async function beside(bad, spec = {}, options = {}) {
  const [hub, good] = await Promise.all([fake(), fake()]);
  const { controller, runs } = spreader();
  const seen = observer();
  const clusters = fixedClusters([member('good', good), member('bad', bad, spec)]);
  const running = operate(hub, { controllers: [controller, seen.controller], clusters }, options);
  const failure = () => runs.at(-1)?.results.bad;
  const checkGoodIsServed = async () => {
    await spread(hub, 'app', { version: 'last' });
    await expect.poll(() => versionIn(good, 'app')).toBe('last');
  };
  await spread(hub, 'app', { version: '1' });
  return { hub, good, runs, seen, failure, checkGoodIsServed, ...running };
}

test('a member that never answers is not waited for, even before it is known to be unreachable', async () => {
  const { hub, runs, seen, errors } = await beside(await silentServer());
  await expect.poll(() => runs[0]?.results.bad).toMatch(/has not answered yet|no answer within/);
  await expect.poll(seen.states).toEqual({ good: 'ready', bad: 'unreachable' });
  expect(errors()).toMatchObject([{ cluster: 'bad', msg: expect.stringContaining('no answer') }]);
  await hub.client.delete(ConfigMap, 'app');
  await expect.poll(() => versionIn(hub, 'app')).toBeUndefined();
});

test('a crowd of members whose lists hang does not keep the last from its turn', async () => {
  const [hub, good] = await Promise.all([fake(), fake()]);
  let lists = 0;
  const bad = await httpServer(({ url }, response) =>
    url === '/api' ? reply(response, {}) : lists++,
  );
  await spread(good, 'app', {});
  let served = false;
  const controller = defineController({
    name: 'everywhere',
    for: { kind: ConfigMap, clusters: 'members' },
    reconcile: () => void (served = true),
  });
  const crowd = Array.from({ length: 70 }, (_, at) => member(`bad-${at}`, bad));
  const clusters = fixedClusters([...crowd, member('good', good)]);
  operate(hub, { controllers: [controller], clusters }, { timeouts: { request: 3_600_000 } });
  await expect.poll(() => [served, lists]).toEqual([true, 70]);
});

test('a known failure is probed with backoff, and calls fail without being sent', async () => {
  const probes: number[] = [];
  const others: string[] = [];
  const bad = await httpServer(({ url }, response) => {
    if (url === '/api') probes.push(performance.now());
    else others.push(url);
    reply(response, { message: 'etcd is away' }, 503);
  });
  const { failure } = await beside(bad);
  await expect.poll(failure).toMatch(/cluster "bad".*etcd is away/);
  const sent = others.length;
  await expect.poll(() => probes.length).toBeGreaterThanOrEqual(5);
  expect(probes[4]! - probes[3]!).toBeGreaterThan(700);
  expect(others).toHaveLength(sent);
});

test.each([401, 403])('a member that answers %i is forbidden until it relents', async (code) => {
  const backend = await fake();
  const front = await frontOf(backend, (_request, response) =>
    reply(response, { message: 'keep out' }, code),
  );
  const { seen, checkGoodIsServed } = await beside(front);
  await expect.poll(seen.states).toEqual({ good: 'ready', bad: 'forbidden' });
  await checkGoodIsServed();
  front.meddle = () => false;
  await expect.poll(() => versionIn(backend, 'app')).toBe('last');
  await expect.poll(seen.states).toEqual({ good: 'ready', bad: 'ready' });
});

test('absence is never a guess: a member whose list fails throws', async () => {
  const front = await frontOf(
    await fake(),
    ({ url }, response) => url.includes('configmaps') && reply(response, { message: 'no' }, 500),
  );
  const hub = await fake();
  const outcomes = new Set();
  const controller = defineController({
    name: 'reader',
    for: ConfigMap,
    uses: [ConfigMap],
    async reconcile(_object, ctx) {
      const { get, list } = ctx.cluster('a');
      for (const { status } of await Promise.allSettled([get(ConfigMap, 'x'), list(ConfigMap)]))
        outcomes.add(status);
    },
  });
  operate(hub, { controllers: [controller], clusters: fixedClusters([member('a', front)]) });
  await spread(hub, 'app', {});
  await expect.poll(() => front.requests.length).toBeGreaterThan(3);
  await expect.poll(() => outcomes).toEqual(new Set(['rejected']));
});

test.each([
  ['sits on writes', () => true],
  ['asks to retry in an hour', (response) => reply(response, {}, 429, { 'retry-after': '3600' })],
])('a member that passes probes but %s is slow, and holds one worker', async (_what, stall) => {
  const backend = await fake();
  let [open, most] = [0, 0];
  const front = await frontOf(backend, ({ method }, response) => {
    if (method === 'GET') return false;
    most = Math.max(most, ++open);
    response.on('close', () => open--);
    return stall(response);
  });
  const options = { timeouts: { request: 1500 } };
  const { hub, good, seen, runs } = await beside(front, {}, options);
  await expect.poll(seen.states).toMatchObject({ bad: 'slow' });
  most = 0;
  const names = Array.from({ length: 20 }, (_, at) => `key-${at}`);
  for (const name of names) await spread(hub, name, { version: '1' });
  await expect.poll(() => good.client.list(ConfigMap)).toHaveLength(21);
  expect(runs.some(({ results }) => results.bad?.includes('one is under way'))).toBe(true);
  // A socket may close just after its successor has opened.
  expect(most).toBeLessThanOrEqual(2);
  front.meddle = () => false;
  await expect.poll(() => backend.client.list(ConfigMap)).toHaveLength(21);
  // One prompt answer ends it. On a busy machine, the last of the burst above may not have been one.
  let version = 1;
  const afterAnotherWrite = async () => {
    await spread(hub, 'app', { version: String(++version) });
    return seen.states();
  };
  await expect.poll(afterAnotherWrite, { interval: 250 }).toMatchObject({ bad: 'ready' });
});

describe('a hostile member hurts no other', () => {
  const sizeLimit = 2 ** 20;
  const metadata = { resourceVersion: '1' };
  let count = 0;
  const object = (rest = {}) => ({
    metadata: { namespace: 'default', name: `o${count++}`, uid: 'u', ...metadata, ...rest },
    data: { filler: 'x'.repeat(50_000) },
  });
  const listing = (items, more?) => ({ metadata: { ...metadata, continue: more }, items });
  const serve = (handle) =>
    httpServer((request, response) =>
      request.url === '/api' ? reply(response, {}) : handle(response, request.url),
    );
  const nested = `${'['.repeat(50_000)}${']'.repeat(50_000)}`;

  test.each([
    ['a huge reply', (it) => reply(it, listing([{ x: 'x'.repeat(sizeLimit) }])), 'reply is over'],
    [
      'a reply that inflates',
      (it) => reply(it, gzipSync(' '.repeat(8 * sizeLimit)), 200, { 'content-encoding': 'gzip' }),
      'reply is over',
    ],
    ['endless pages', (it) => reply(it, listing([object()], 'more')), 'take more than'],
    ['a web page', (it) => it.end('<html>'), 'not a Kubernetes object'],
    ['odd metadata', (it) => reply(it, listing([object({ finalizers: 1 })])), 'malformed'],
    ['no metadata', (it) => reply(it, listing([{}])), 'malformed'],
    [
      'deep nesting',
      (it) =>
        reply(
          it,
          Buffer.from(
            JSON.stringify(listing([{ ...object(), a: 0 }])).replace('"a":0', `"a":${nested}`),
          ),
        ),
      'take more than',
    ],
  ])('with %s', async (_what, handle, message) => {
    const { failure, checkGoodIsServed } = await beside(await serve(handle), { sizeLimit });
    await expect.poll(failure).toContain(message);
    expect(failure()).toContain('cluster "bad"');
    await checkGoodIsServed();
  });

  test('with a watch that adds objects without end', async () => {
    let watches = 0;
    const bad = await serve((response, url) => {
      if (url.includes('sendInitialEvents')) return reply(response, {}, 422);
      if (!url.includes('watch=true')) return reply(response, listing([]));
      if (++watches > 3) return response.flushHeaders();
      for (let at = 0; at < 100; at++)
        response.write(`${JSON.stringify({ type: 'ADDED', object: object() })}\n`);
    });
    let most = 0;
    const counter = defineController({
      name: 'counter',
      for: { kind: ConfigMap, clusters: 'all' },
      uses: [ConfigMap],
      async reconcile(_object, ctx) {
        most = Math.max(most, (await ctx.cluster('bad').list(ConfigMap)).length);
      },
    });
    const clusters = fixedClusters([member('bad', bad, { sizeLimit })]);
    operate(await fake(), { controllers: [counter], clusters });
    await expect.poll(() => watches).toBe(4);
    expect(most).toBeLessThanOrEqual(21);
  });
});
