import { once } from 'node:events';
import fc from 'fast-check';
import { createLogger } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { expect, onTestFinished, test } from 'vitest';
import { Informer } from '../../src/cache/informer.js';
import { Reflector } from '../../src/cache/reflector.js';
import { Requester } from '../../src/client/requester.js';
import { configMap, frameOf, scriptedServer, type Call } from '../client/scripted-server.js';

const requesterOf = (connection) =>
  new Requester(connection, { log: createLogger({ level: 'silent' }), userAgent: 'test' });

async function reflecting(answer: (call: Call) => void, { sizeLimit = 0, ...sink } = {}) {
  const { connection, calls } = await scriptedServer(answer);
  const requester = requesterOf(connection);
  const reflector = new Reflector(
    requester,
    { kind: ConfigMap, labels: [], fields: [], metadataOnly: false },
    { setState() {}, replace() {}, apply() {}, ...sink },
    { sizeLimit },
  );
  onTestFinished(() => {
    reflector.stop();
    requester.close();
  });
  return calls;
}

const line = (type: string, object) => `${JSON.stringify({ type, object })}\n`;
const endOfList = line('BOOKMARK', {
  metadata: { resourceVersion: '1', annotations: { 'k8s.io/initial-events-end': 'true' } },
});

test('a list holds the copy that the sink has already, in place of a second one', async () => {
  const known = configMap('known', 1);
  const listings = [];
  await reflecting(
    ({ verb, refuse, list }) => {
      if (verb === 'stream') refuse(422);
      else if (verb === 'list') list([configMap('known', 1), configMap('new', 2)], 2);
    },
    {
      unchanged: ({ metadata }) => (metadata.name === 'known' ? known : undefined),
      replace: ({ items }) => listings.push(items),
    },
  );
  await expect.poll(() => listings.length).toBe(1);
  expect(listings[0][0]).toBe(known);
  expect(listings[0][1].metadata.name).toBe('new');
});

/** An informer of the scripted server. `change` may alter the sink that its reflector gets. */
async function informed(
  answer: (call: Call) => void,
  { transform, metadataOnly = false, change = {} } = {},
) {
  const { connection } = await scriptedServer(answer);
  const requester = requesterOf(connection);
  const spec = { kind: ConfigMap, labels: [], fields: [], metadataOnly, transform };
  let reflector;
  const informer = new Informer(spec, {
    feed: (sink) => (reflector = new Reflector(requester, spec, { ...sink, ...change })),
    stateChanged() {},
  });
  onTestFinished(() => {
    informer.stop(new Error('stopped'));
    requester.close();
  });
  await informer.whenReady(undefined);
  return { informer, reflector };
}

const transforms = [undefined, ({ data }) => ({ data: { v: `${data.v}!` } })];

test.each(transforms)(
  'a relist takes other contents at a version that a restore has used again (transform: %s)',
  async (transform) => {
    let v = 'lost';
    const { informer, reflector } = await informed(
      ({ verb, refuse, list }) => {
        const items = [configMap('a', 7, { data: { v } }), configMap('b', 8, { data: { v: '' } })];
        if (verb === 'stream') refuse(422);
        else if (verb === 'list') list(items, 9);
      },
      { transform },
    );
    const changes = [];
    informer.listen(({ after, initial }) => initial || changes.push(after.data.v));
    v = 'new';
    reflector.relist();
    await informer.whenReady(undefined);
    expect(changes).toEqual([transform ? 'new!' : 'new']);
  },
);

test('a relist of metadata has a body read again, since a restore may have changed it', async () => {
  const { informer, reflector } = await informed(
    ({ verb, refuse, list }) => {
      if (verb === 'stream') refuse(422);
      else if (verb === 'list') list([configMap('a', 7)], 9);
    },
    { metadataOnly: true },
  );
  informer.subscribe({ target: 'default/a', notify() {} });
  informer.observe(configMap('a', 7, { data: { v: 'lost' } }));
  expect(informer.wholeAt('default/a').data).toEqual({ v: 'lost' });
  reflector.relist();
  await informer.whenReady(undefined);
  expect(informer.wholeAt('default/a')).toBeUndefined();
  // Redaction still needs what its readers saw.
  expect(informer.bodies.size).toBe(1);
  informer.observe(configMap('a', 7, { data: { v: 'new' } }));
  expect(informer.wholeAt('default/a').data).toEqual({ v: 'new' });
});

test.each(transforms)(
  "a cache that skips its writes' echoes reports what a plain one does (transform: %s)",
  async (transform) => {
    const twins = [];
    for (const change of [{}, { unchanged: undefined }]) {
      const twin = { changes: [], send: undefined };
      const answer = ({ verb, refuse, list, event }) => {
        if (verb === 'stream') refuse(422);
        else if (verb === 'list') list([], 1);
        else twin.send = event;
      };
      const { informer } = await informed(answer, { transform, change });
      informer.listen(({ before, after }) => twin.changes.push([before, after]));
      twins.push(Object.assign(twin, { informer }));
    }
    const write = fc.record({
      name: fc.constantFrom('a', 'b'),
      v: fc.constantFrom('x', 'y'),
      type: fc.constantFrom('MODIFIED', 'MODIFIED', 'DELETED'),
      isOurs: fc.boolean(),
    });
    let version = 1;
    await fc.assert(
      fc.asyncProperty(fc.array(write, { minLength: 1 }), async (writes) => {
        const last = { name: 'last', v: String(version), type: 'MODIFIED' };
        for (const { name, v, type, isOurs } of [...writes, last]) {
          const object = configMap(name, ++version, { data: { v } });
          for (const { informer, send } of twins) {
            if (isOurs && type !== 'DELETED') informer.observe(structuredClone(object));
            send(type, object);
          }
        }
        const versionsOfLast = () =>
          twins.map(
            (it) => it.informer.store.objects.get('default/last')?.metadata.resourceVersion,
          );
        await expect.poll(versionsOfLast, { interval: 2 }).toEqual([`${version}`, `${version}`]);
        expect(twins[0].changes.splice(0)).toEqual(twins[1].changes.splice(0));
      }),
      { numRuns: 40 },
    );
  },
);

const large = configMap('large', 2, { data: { k: 'x'.repeat(300_000) } });
test.each([
  ['a frame', frameOf('ADDED', large).subarray(0, 100)],
  ['a line without an end', line('ADDED', large).trim()],
  ['a whole line', line('ADDED', large)],
])('%s over a quarter of the sizeLimit ends the watch at once', async (_what, bytes) => {
  const applied = [];
  let watches = 0;
  await reflecting(
    ({ verb, refuse, list, response }) => {
      if (verb === 'stream') refuse(422);
      else if (verb === 'list') list([], 1);
      else if (watches++ === 0) response.write(bytes);
    },
    { sizeLimit: 2 ** 20, apply: (event) => applied.push(event.type) },
  );
  await expect.poll(() => watches, { timeout: 4000 }).toBe(2);
  expect(applied).toEqual([]);
});

test.each(['protobuf falls back to JSON', 'its pages expire'])(
  'a list that is asked for again, as %s, counts once against the sizeLimit',
  async (cause) => {
    const items = ['a', 'b', 'c'].map((name) =>
      configMap(name, 1, { data: { k: 'x'.repeat(250_000) } }),
    );
    const last = configMap('d', 1, cause.startsWith('protobuf') ? { future: 'new' } : {});
    const states = [];
    let pages = 0;
    await reflecting(
      ({ verb, refuse, list, token }) => {
        if (verb === 'stream') refuse(422);
        else if (verb !== 'list') return;
        else if (token) refuse(410);
        else list([...items, last], 1, cause.endsWith('expire') && pages++ === 0 ? 'next' : '');
      },
      { sizeLimit: 2 ** 20, setState: ({ name }) => states.push(name) },
    );
    await expect.poll(() => states[0]).toBeDefined();
    expect(states[0]).toBe('ready');
  },
);

test('watches that keep breaking after one event are not reopened at full speed', async () => {
  const times: number[] = [];
  await reflecting(({ verb, response }) => {
    if (verb === 'stream')
      return void response.setHeader('content-type', 'application/json').end(endOfList);
    const frame = frameOf('ADDED', configMap('a', times.push(performance.now())));
    response.end(Buffer.concat([frame, frame.subarray(0, -3)]));
  });
  await expect.poll(() => times.length).toBeGreaterThan(14);
  expect(times[14]! - times[11]!).toBeGreaterThan(200);
});

test('a streamed list that its sink cannot take leaves no watch open', async () => {
  const closings: Promise<unknown>[] = [];
  const replace = () => {
    throw new Error('no room');
  };
  await reflecting(
    ({ response }) => {
      closings.push(once(response, 'close'));
      response.setHeader('content-type', 'application/json').write(endOfList);
    },
    { replace },
  );
  await expect.poll(() => closings.length).toBeGreaterThan(2);
  expect(await Promise.all(closings.slice(0, 3))).toHaveLength(3);
}, 5000);
