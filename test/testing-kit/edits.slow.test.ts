import { defineController, defineOperator, defineResource, TerminalError } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Secret, Service } from 'kubeloop/api/core/v1';
import { checkEdits } from 'kubeloop/testing';
import { defineValidatingWebhook } from 'kubeloop/webhook';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';

const Shop = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Shop',
  plural: 'shops',
  scope: 'Namespaced',
  spec: z.object({
    tier: z.string(),
    shards: z.int32().min(0).max(5),
    banner: z.string().optional(),
    audit: z.boolean().default(false),
  }),
  status: z.object({ broken: z.boolean() }),
});
const sample = { metadata: { name: 'shop' }, spec: { tier: 'gold', shards: 1 } };

const settingsOf = ({ tier, banner }) => ({
  metadata: { name: 'settings', labels: { tier } },
  data: { banner },
});
const web = (labels) => ({
  metadata: { name: 'web' },
  spec: {
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers: [{ name: 'web', image: 'web' }] } },
  },
});

async function right({ spec }, ctx) {
  await ctx.apply(ConfigMap, settingsOf(spec));
  for (let shard = 0; shard < spec.shards; shard++)
    await ctx.apply(ConfigMap, { metadata: { name: `shard-${shard}` } });
}

const operatorOf = (options, more = {}) =>
  defineOperator({
    name: 'shops',
    controllers: [
      defineController({
        name: 'shops',
        for: Shop,
        uses: [ConfigMap, Deployment],
        prune: true,
        reconcile: right,
        ...options,
      }),
    ],
    ...more,
  });
const check = (options, more = {}) =>
  checkEdits({ operator: operatorOf(options), kind: Shop, sample, ...more });

/** The verdict with the problems, and the steps after the sample's creation. */
async function failureOf(checking) {
  const { message } = await checking.then(
    () => ({ message: 'it passed' }),
    (error) => error,
  );
  const [said, sequence = ''] = message.split('shortest sequence:\n');
  return {
    said,
    steps: sequence
      .split('\n')
      .slice(1)
      .map((it) => it.trim()),
  };
}

describe('finds, with the shortest sequence,', { timeout: 120_000 }, () => {
  test.each([
    {
      mistake: 'a child that is not pruned',
      options: { prune: false },
      said: /afresh\n {2}ConfigMap default\/shard-0 is extra/,
      steps: ['set /spec/shards to 0'],
      more: { values: { '/spec/shards': [0] } },
    },
    {
      mistake: 'a child that is made once and never updated',
      options: {
        async reconcile({ spec }, ctx) {
          const child = { metadata: { name: 'audit' }, data: { on: `${spec.audit}` } };
          if (!(await ctx.get(ConfigMap, 'audit'))) await ctx.create(ConfigMap, child);
        },
      },
      said: /ConfigMap default\/audit: \/data\/on is "false", not "true"/,
      steps: ['set /spec/audit to true'],
    },
    {
      mistake: 'a field that stays after it is unset',
      options: {
        async reconcile({ spec: { banner } }, ctx) {
          await ctx.apply(ConfigMap, { metadata: { name: 'page' } });
          if (banner) await ctx.patch(ConfigMap, 'page', { data: { banner } });
        },
      },
      said: /\/data\/banner is "edited", not absent/,
      steps: ['set /spec/banner to "edited"', 'remove /spec/banner'],
    },
    {
      mistake: "a field that goes into a child's immutable one",
      options: { reconcile: ({ spec: { tier } }, ctx) => ctx.apply(Deployment, web({ tier })) },
      said: /a run fails: .*immutable/,
      steps: ['set /spec/tier to "gold-2"'],
    },
    {
      mistake: 'an optional field that is taken to be there',
      options: {
        reconcile: ({ spec }, ctx) =>
          ctx.apply(ConfigMap, settingsOf({ ...spec, banner: spec.banner.trim() })),
      },
      said: /crashes at a spec that its schema allows\n.*reading 'trim'/,
      steps: ['remove /spec/banner'],
      more: { sample: { ...sample, spec: { ...sample.spec, banner: 'Sale' } } },
    },
    {
      mistake: 'a kind that only one spec needs, and that uses lacks',
      options: { reconcile: ({ spec }, ctx) => spec.audit && ctx.get(Secret, 'audit') },
      said: /crashes.*\n.*reads Secret, which is not in its uses/,
      steps: ['set /spec/audit to true'],
      more: { values: { '/spec': [], '/spec/audit': [true] } },
    },
    {
      mistake: 'a failure that is never cleared',
      options: {
        reconcile(shop, ctx) {
          if (shop.status?.broken) throw new TerminalError('it is broken');
          return right(shop, ctx);
        },
        onError: (_error, _shop, ctx) => ctx.status({ broken: true }),
      },
      said: /does not recover\n.*\/status\/broken is true/s,
      steps: ['set /spec/tier to "Not Valid!"', 'set /spec/tier to "gold"'],
    },
    {
      mistake: 'an object that outlives its parent',
      options: {
        prune: false,
        reconcile: ({ spec }, ctx) =>
          spec.audit && ctx.apply(ConfigMap, { metadata: { name: 'audit' } }, { owner: false }),
      },
      said: /deletion leaves.*\n {2}ConfigMap default\/audit is left/,
      steps: ['set /spec/audit to true', 'delete it'],
    },
    {
      mistake: 'a finalizer that never comes off',
      options: {
        finalizer: {
          name: 'example.com/shop',
          cleanup: (_, ctx) => ctx.patch(ConfigMap, 'absent', {}),
        },
      },
      said: /Shop default\/shop is held by example.com\/shop/,
      steps: ['delete it'],
    },
    {
      mistake: 'a record outside that a rename leaves behind',
      more: {
        outside: () => new Set(),
        operator: ({ outside }) =>
          operatorOf({
            reconcile: ({ spec }) => outside.add(spec.tier),
            finalizer: {
              name: 'example.com/shop',
              cleanup: ({ spec }) => outside.delete(spec.tier),
            },
          }),
      },
      said: /the state outside: \/gold is true, not absent/,
      steps: ['set /spec/tier to "gold-2"'],
    },
  ])('$mistake', async ({ options, more, said, steps }) => {
    expect(await failureOf(check(options, more))).toEqual({
      said: expect.stringMatching(said),
      steps,
    });
  });
});

describe('passes', { timeout: 120_000 }, () => {
  test('a right operator, and says what became of each edit', async () => {
    const webhooks = [
      defineValidatingWebhook({
        for: Shop,
        validate({ spec }) {
          if (spec.shards === 0) throw new Error('it needs a shard');
        },
      }),
    ];
    const report = await check({}, { operator: operatorOf({}, { webhooks }) });
    expect(report).toMatchObject({
      undone: ['set /spec/tier to "Not Valid!"'],
      refused: ['set /spec/shards to 0'],
      untried: 0,
      unedited: [],
    });
    expect(report.compared).toHaveLength(5);
  });

  test("a copy of a Service's address, unless it is of the wrong one", async () => {
    const copying = (applyOptions) => ({
      uses: [ConfigMap, Service],
      async reconcile({ spec: { audit } }, ctx) {
        const serve = (name) =>
          ctx.apply(Service, { metadata: { name }, spec: { ports: [{ port: 80 }] } });
        const front = audit && (await serve('proxy'));
        const back = await serve('shop');
        const data = { url: `http://${(front || back).spec.clusterIP}:80` };
        await ctx.apply(ConfigMap, { metadata: { name: 'address' }, data }, applyOptions);
      },
    });
    const values = { '/spec': [], '/spec/audit': [true] };
    expect((await check(copying({}), { values })).compared).toHaveLength(1);
    await expect(check(copying({ initial: ['/data/url'] }), { values })).rejects.toThrow(
      /address of Service default\/shop.*address of Service default\/proxy/,
    );
  });

  test('kept children, and a change that is refused on purpose', async () => {
    async function reconcile({ spec: { shards, audit } }, ctx) {
      if (Number((await ctx.get(ConfigMap, 'size'))?.data.shards) > shards)
        throw new TerminalError('it cannot shrink');
      await ctx.apply(ConfigMap, { metadata: { name: 'size' }, data: { shards: `${shards}` } });
      if (audit) await ctx.apply(ConfigMap, { metadata: { name: 'log' } }, { onDelete: 'keep' });
    }
    const values = { '/spec/tier': [], '/spec/banner': [] };
    expect((await check({ reconcile }, { values })).undone).toEqual(['set /spec/shards to 0']);
  });
});

test.each([
  [
    {},
    { sample: { ...sample, spec: { tier: 'gold', shards: 9 } } },
    /the sample is refused: .*shards/,
  ],
  [{}, { sample: { ...sample, spec: { tier: '!', shards: 1 } } }, /fails at the sample/],
  [{}, { values: { 'spec.tier': ['a'] } }, /JSON pointer/],
  [{}, { values: { '/spec/teir': ['a'] } }, /teir/],
  [{}, { values: { '/spec': [], '/spec/shards': [9] } }, /nothing was compared/],
  [{ reconcile() {} }, { maxEdits: 1 }, /wrote nothing/],
  [
    {
      reconcile: (_, ctx) =>
        ctx.apply(
          ConfigMap,
          { metadata: { name: 'a' }, data: { a: `${Math.random()}` } },
          { initial: ['/data/a'] },
        ),
    },
    {},
    /differs by chance\n {2}ConfigMap default\/a: \/data\/a/,
  ],
])(
  'refuses a check that would prove nothing (%#)',
  { timeout: 120_000 },
  async (options, more, message) => {
    await expect(check(options, more)).rejects.toThrow(message);
  },
);
