import { defineController, defineOperator, defineState, run } from 'kubeloop';
import { ConfigMap, Event, Namespace, Secret } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { defineValidatingWebhook } from 'kubeloop/webhook';
import { parseObjects } from 'kubeloop/yaml';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { declaredFlags } from '../../src/cli/operator-flags.js';
import { freePort } from '../../src/testing/ports.js';
import { recordingLog } from '../runtime-services/helpers.js';
import { kubeloop, project } from '../support/command.js';

async function fakeCluster(...namespaces) {
  const cluster = await startFakeCluster();
  onTestFinished(() => cluster.stop());
  for (const name of namespaces) await cluster.client.create(Namespace, { metadata: { name } });
  return cluster;
}

async function started(...args: Parameters<typeof startOperator>) {
  const running = await startOperator(...args);
  onTestFinished(() => running.stop());
  return running;
}

describe('flags', () => {
  const flags = z.object({ team: z.string().min(2), maxKeys: z.int().default(1) });

  test('reach controllers and webhooks, with their defaults', async () => {
    const seen: unknown[] = [];
    const operator = defineOperator({
      name: 'sizes',
      flags,
      controllers: [
        defineController({
          name: 'sizes',
          for: { kind: ConfigMap, namespaces: ['shop'] },
          reconcile: (_, ctx) => void seen.push(ctx.flags(flags)),
        }),
      ],
      webhooks: [
        defineValidatingWebhook({
          for: ConfigMap,
          validate({ data = {} }, ctx) {
            const { team, maxKeys } = ctx.flags(flags);
            if (Object.keys(data).length > maxKeys) throw new Error(`ask ${team}`);
          },
        }),
      ],
    });
    const cluster = await fakeCluster('shop');
    const running = await started(operator, cluster, { flags: { team: 'ops' } });
    const metadata = { namespace: 'shop', name: 'a' };
    await expect(
      cluster.client.create(ConfigMap, { metadata, data: { a: '', b: '' } }),
    ).rejects.toThrow('ask ops');
    await cluster.client.create(ConfigMap, { metadata });
    await running.settled();
    expect(seen.at(-1)).toEqual({ team: 'ops', maxKeys: 1 });
  });

  test('are checked before anything starts, and typed', async () => {
    const operator = defineOperator({ name: 'sizes', flags, controllers: [] });
    await expect(run(operator)).rejects.toThrow('flags.team is required');
    await expect(run(operator, { flags: { team: 'x' } })).rejects.toThrow('flags.team: Too small');
    // @ts-expect-error -- the key is misspelled
    await expect(run(operator, { flags: { team: 'ops', maxkeys: 2 } })).rejects.toThrow(
      'flags.maxkeys is not one of its flags',
    );
  });

  test.each([
    [z.string(), 'must be the schema of an object'],
    [{ team: z.string() }, 'must be the schema of an object'],
    [z.object({ since: z.date() }), 'must take what a command line can give'],
    [z.object({ db: z.object({}) }), 'its flag db must be a string'],
    [z.object({ logLevel: z.string() }), 'would be --log-level, which is taken'],
  ])('a schema that cannot be flags is refused: %#', (flags, message) => {
    const operator = { name: 'a', flags: flags as never, controllers: [] };
    expect(() => declaredFlags(defineOperator(operator))).toThrow(message);
  });

  test('a default that may be a secret is not in the help, which a chart also holds', () => {
    vi.stubEnv('API_TOKEN', 'tr0ub4dor-and-3');
    onTestFinished(() => void vi.unstubAllEnvs());
    const flags = z.object({
      token: z.string().default(process.env.API_TOKEN!),
      url: z.string().default(() => `https://ada:${process.env.API_TOKEN}@example.com`),
      pin: z.int().default(1234).meta({ writeOnly: true }),
      greeting: z.string().default('Good morning'),
    });
    const declared = declaredFlags(defineOperator({ name: 'a', flags, controllers: [] }));
    expect(Object.values(declared).map(({ help }) => help)).toEqual([
      '',
      '',
      '',
      '(default Good morning)',
    ]);
  });

  test('on the command line', async () => {
    const cwd = project({
      'op.js': `import { defineController, defineOperator } from 'kubeloop';
        import { Namespace } from 'kubeloop/api/core/v1';
        import { z } from 'zod';
        const flags = z.object({
          apiURL: z.url().describe('Where the service is'),
          mode: z.enum(['fast', 'safe']).default('safe'),
          ports: z.array(z.int()).default([80]),
          strict: z.boolean().default(true),
        });
        const reconcile = (_, ctx) => console.log(JSON.stringify(ctx.flags(flags)));
        const controllers = [defineController({ name: 'a', for: Namespace, reconcile })];
        export default defineOperator({ name: 'a', flags, controllers });`,
    });
    const command = (...args) => kubeloop(args, { cwd });
    const { stdout } = await command('run', 'op.js', '--help').exited;
    expect(stdout).toContain('--api-url string\n      Where the service is (required)');
    expect(stdout).toContain('--mode fast|safe\n      (default safe)');
    expect(await command('run', 'op.js', '--api-url=nowhere').exited).toMatchObject({
      code: 2,
      stderr: 'kubeloop: operator a: --api-url: Invalid URL\n',
    });
    expect(await command('manifests', 'op.js', '--image=a').exited).toMatchObject({
      code: 2,
      stderr: 'kubeloop: operator a: --api-url is required\n',
    });
    const { kubeconfig } = await fakeCluster();
    const { output } = command(
      'run',
      `--kubeconfig=${kubeconfig}`,
      '--health-probe-bind-address=0',
      'op.js',
      '--api-url',
      'https://a.example',
      '--ports=1,2',
      '--ports=3',
      '--strict=false',
    );
    await expect.poll(() => output.stdout).toContain('\n');
    expect(JSON.parse(output.stdout.split('\n')[0])).toEqual({
      apiURL: 'https://a.example',
      mode: 'safe',
      ports: [1, 2, 3],
      strict: false,
    });
  });
});

test("an operator's probes see its state, and show no Secret", async () => {
  const pool = defineState('operator', () => ({ problem: '' }));
  const connect = defineController({
    name: 'connect',
    for: { kind: Secret, cache: 'full' },
    reconcile({ data = {} }, ctx) {
      ctx.state(pool).problem = `cannot log in with ${atob(data.password)}`;
    },
  });
  const database = (ctx) => {
    if (ctx.state(pool).problem) throw new Error(ctx.state(pool).problem);
  };
  const operator = { name: 'a', controllers: [connect], probes: { readiness: { database } } };
  const { connection, client } = await fakeCluster();
  const [address, stop] = [`127.0.0.1:${await freePort()}`, new AbortController()];
  const { log } = recordingLog();
  const running = run(operator, { connection, log, probes: { address }, signal: stop.signal });
  onTestFinished(() => (stop.abort(), running));
  const probe = (path) => fetch(`http://${address}/${path}`).then((it) => it.text(), String);
  await expect.poll(() => probe('readyz')).toBe('ok');
  const metadata = { namespace: 'default', name: 'a' };
  await client.create(Secret, { metadata, stringData: { password: 'tr0ub4dor-and-3' } });
  await expect.poll(() => probe('readyz')).toContain('[-]database failed: cannot log in with');
  expect(await probe('readyz')).not.toContain('tr0ub4dor');
  expect(await probe('healthz')).toBe('ok');
  expect(() => defineOperator({ ...operator, probes: { readiness: { caches() {} } } })).toThrow(
    "would replace the runtime's own check",
  );
});

describe('--watch-namespace', () => {
  test('narrows the entries that name no namespaces, and refuses to guess about the rest', async () => {
    const copier = defineController({
      name: 'copier',
      for: ConfigMap,
      uses: [Secret, { kind: ConfigMap, namespaces: ['config'], readOnly: true }],
      async reconcile({ metadata: { name }, data }, ctx) {
        await ctx.get(ConfigMap, { namespace: 'config', name: 'settings' });
        await ctx.apply(Secret, { metadata: { name, namespace: data?.to } });
      },
    });
    const cluster = await fakeCluster('shop', 'blog', 'config');
    for (const namespace of ['shop', 'blog'])
      await cluster.client.create(ConfigMap, { metadata: { namespace, name: 'a' } });
    const operator = { name: 'a', controllers: [copier] };
    const running = await started(operator, cluster, { watchNamespaces: ['shop'] });
    await running.settled();
    const metadata = { namespace: 'shop', name: 'b' };
    await cluster.client.create(ConfigMap, { metadata, data: { to: 'blog' } });
    await running.settled({ retry: false });
    expect(running.failures[0].error).toMatch(/watches only in shop.*--watch-namespace/);
    expect(await cluster.client.list(Secret, { namespace: 'shop' })).toHaveLength(1);
    expect(await cluster.client.list(Secret, { namespace: 'blog' })).toEqual([]);
  });

  describe.each([
    ['all namespaces', undefined],
    ['more namespaces', ['home', 'shop', 'blog']],
  ])('after a run in %s', (_, earlier) => {
    const copier = defineController({
      name: 'copier',
      for: ConfigMap,
      uses: [Secret],
      prune: true,
      async reconcile({ metadata: { name }, data }, ctx) {
        // One namespace that fails does not hold up the others.
        for (const namespace of data?.to?.split(',') ?? [])
          await ctx.apply(Secret, { metadata: { name, namespace } }).catch(() => {});
      },
    });
    const key = { namespace: 'home', name: 'a' };
    async function narrowedLater(to) {
      const cluster = await fakeCluster('home', 'shop', 'blog');
      await cluster.client.create(ConfigMap, { metadata: key, data: { to } });
      const runIn = async (watchNamespaces) => {
        const operator = { name: 'a', controllers: [copier] };
        const running = await started(operator, cluster, { watchNamespaces });
        await running.settled({ retry: false });
        await running.stop();
        return (await cluster.client.list(Secret)).map(({ metadata }) => metadata.namespace);
      };
      expect(await runIn(earlier)).toContain('blog');
      return { client: cluster.client, runIn };
    }

    test('a child elsewhere is neither pruned nor forgotten', async () => {
      const { client, runIn } = await narrowedLater('blog');
      expect(await runIn(['home', 'shop'])).toEqual(['blog']);
      await client.patch(ConfigMap, key, { data: { to: null } });
      expect(await runIn(['home', 'shop'])).toEqual(['blog']);
      expect(await runIn(earlier)).toEqual([]);
    });

    test('a deleted parent says that it leaves its children elsewhere', async () => {
      const { client, runIn } = await narrowedLater('shop,blog');
      await client.delete(ConfigMap, key);
      expect(await runIn(['home', 'shop'])).toEqual(['blog']);
      expect(await client.get(ConfigMap, key)).toBeUndefined();
      expect(await client.list(Event, { namespace: 'home' })).toMatchObject([
        { reason: 'ChildrenAbandoned', message: expect.stringContaining('--watch-namespace') },
      ]);
    });
  });

  const manifests = (what, flag) => kubeloop(['manifests', what, '--image=a', '--', flag]).exited;

  test('narrows the printed roles', async () => {
    const { stdout } = await manifests('examples/greeting/greeter.js', '--watch-namespace=b,a');
    const bound = parseObjects(stdout).filter(({ kind }) => kind.endsWith('Binding'));
    expect(bound.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`)).toEqual([
      'greeter-system/greeter',
      'a/greeter-watch',
      'b/greeter-watch',
    ]);
  });

  test.each([
    ['resource-group', '--watch-namespace=', '"" is not the name of a namespace'],
    ['federation', '--watch-namespace=a', '--default-scope=Namespaced'],
  ])('%s %s is wrong usage', async (what, flag, message) => {
    const stderr = expect.stringContaining(message);
    expect(await manifests(what, flag)).toMatchObject({ code: 2, stderr });
  });
});
