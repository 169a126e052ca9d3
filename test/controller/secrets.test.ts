import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { defineController, defineOperator, run, TerminalError } from 'kubeloop';
import { ConfigMap, Event, Secret, ServiceAccount } from 'kubeloop/api/core/v1';
import { defineProvider } from 'kubeloop/clusters';
import { startFakeCluster } from 'kubeloop/testing';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ofConfigMaps, running } from './rig.js';

const password = 'tr0ub4dor&3-horse';
const login = { metadata: { name: 'login', namespace: 'default' }, stringData: { password } };
const read = async (reads) => atob((await reads.get(Secret, login.metadata)).data.password);

/** Runs an operator with a logger of the user's own, which prints all that it is given. */
async function withOwnLogger(parts) {
  const lines: string[] = [];
  const loggerOf = (bound) => {
    const print = (...args) => void lines.push(inspect([bound, args], { depth: 20 }));
    const child = (fields) => loggerOf({ ...bound, ...fields });
    return { debug: print, info: print, warn: print, error: print, child };
  };
  const cluster = await startFakeCluster();
  await cluster.client.create(Secret, login);
  await cluster.client.create(ConfigMap, { metadata: { name: 'a' } });
  const stop = new AbortController();
  const options = { connection: cluster.connection, log: loggerOf({}), signal: stop.signal };
  const ended = run(defineOperator({ name: 'op', controllers: [], ...parts }), options);
  onTestFinished(async () => {
    stop.abort();
    await ended;
    await cluster.stop();
  });
  const expectHidden = async (...texts) => {
    for (const text of texts)
      await vi.waitFor(() => expect(lines.join()).toContain(`${text} [redacted]`), 10_000);
    expect(lines.join()).not.toContain('tr0ub4dor');
  };
  return { client: cluster.client, expectHidden };
}

test("a user's logger gets no value, however ctx.log is given it", async () => {
  const { expectHidden } = await withOwnLogger({
    controllers: [
      ofConfigMaps({
        uses: [Secret],
        async reconcile(_, ctx) {
          const value = await read(ctx);
          const cause = new DOMException(`cause ${value}`);
          const error = Object.assign(new Error('failed', { cause }), { input: `input ${value}` });
          const loop: Record<string, unknown> = { list: [new Map([['a', `map ${value}`]])] };
          loop.self = loop;
          const url = new URL(`db://app:${encodeURIComponent(value)}@db`);
          const secret = await ctx.get(Secret, 'login');
          ctx.log.child({ bound: `bound ${value}` }).info({ error, loop, url }, `text ${value}`);
          ctx.log.info({ secret }, `last ${btoa(value)}`);
        },
      }),
    ],
  });
  await expectHidden('cause', 'input', 'map', 'bound', 'text', 'last');
});

test('a value that code has kept is hidden in a trigger, a callback and a started controller', async () => {
  let kept;
  const fail = (where) => {
    throw new Error(`${where} ${kept}`);
  };
  const started = defineController({
    name: 'started',
    for: { kind: ServiceAccount, where: ({ metadata }) => metadata.name === 'x' || fail('where') },
    reconcile: () => fail('started'),
  });
  const { client, expectHidden } = await withOwnLogger({
    controllers: [
      ofConfigMaps({
        uses: [Secret, ServiceAccount],
        triggers: [
          async ({ signal }) => {
            while (!kept) await sleep(5, undefined, { signal });
            fail('trigger');
          },
        ],
        async reconcile(_, ctx) {
          kept = await read(ctx.live);
          ctx.start(started);
        },
      }),
    ],
  });
  for (const name of ['x', 'y']) await client.create(ServiceAccount, { metadata: { name } });
  await expectHidden('trigger', 'started', 'where');
});

test("a provider's error and Event are redacted", async () => {
  const { client, expectHidden } = await withOwnLogger({
    clusters: defineProvider({
      name: 'inventory',
      uses: [Secret],
      async clusters(ctx) {
        const piece = (await read(ctx)).slice(0, 12);
        const object = (await ctx.get(Secret, 'login'))!;
        ctx.event({ object, reason: 'Refused', message: `event ${piece}` });
        throw new Error(`provider ${piece}`);
      },
    }),
  });
  await expectHidden('provider');
  await vi.waitFor(async () =>
    expect(await client.list(Event)).toMatchObject([{ message: 'event [redacted]' }]),
  );
});

test('onError gets the same error without the value, also from cleanup, and so does an Event', async () => {
  class Refused extends TerminalError {
    readonly #code = 7;
    get code() {
      return this.#code;
    }
  }
  const seen: unknown[] = [];
  const refuse = async (_, ctx) => {
    const value = await read(ctx);
    ctx.event('Warning', 'Refused', `event ${value}`);
    throw new Refused(`outer ${value}`, { cause: new Error(`inner ${value}`) });
  };
  const { client, operator, put, remove } = await running([
    ofConfigMaps({
      uses: [Secret],
      finalizer: { name: 'example.com/test', cleanup: refuse },
      reconcile: refuse,
      onError: (error) => seen.push([error.code, error.message, error.cause.message]),
    }),
  ]);
  await client.create(Secret, login);
  await put('a');
  await remove('a');
  expect(seen).toEqual(Array(2).fill([7, 'outer [redacted]', 'inner [redacted]']));
  await vi.waitFor(async () =>
    expect(new Set((await client.list(Event)).map(({ message }) => message))).toEqual(
      new Set(['event [redacted]', 'outer [redacted]; caused by: inner [redacted]']),
    ),
  );
  expect(JSON.stringify(operator.logs)).not.toContain('tr0ub4dor');
});

test("a Secret's settings do not garble another object's words, and a value used as a key is hidden", async () => {
  const sentence = 'set paused to true: none of the pods has a node name';
  const { client, put, operator } = await running([
    ofConfigMaps({
      uses: [Secret],
      async reconcile({ metadata }, ctx) {
        if (metadata.name === 'other') return ctx.log.info(sentence);
        const { data } = await ctx.get(Secret, 'settings');
        ctx.log.info({ seen: { [atob(data.password)]: 1 } }, 'read');
        ctx.log.info(`https://db/${atob(data.SECRET_KEY)}/x refused mnbvqwrtzplkjhgf`);
      },
    }),
  ]);
  const stringData = {
    'usage-bootstrap-authentication': 'true',
    authMode: 'none',
    'values.yaml': 'key: node\nselector:\n  key: name\n',
    password: 'tr0ub4dor-3',
    SECRET_KEY: 'wkrjqpzmxnvbtyhg',
    'app.yaml': 'api_key: mnbvqwrtzplkjhgf\n',
  };
  await client.create(Secret, { metadata: { name: 'settings' }, stringData });
  await put('reader');
  await put('other');
  expect(operator.logs.map(({ msg }) => msg)).toContain(sentence);
  expect(JSON.stringify(operator.logs)).not.toMatch(/tr0ub4dor|wkrjq|mnbvq/);
});
