import fc from 'fast-check';
import { Deployment } from 'kubeloop/api/apps/v1';
import { Service } from 'kubeloop/api/core/v1';
import { expect, test, vi } from 'vitest';
import { intentOf } from '../../src/controller/children/apply-plan.js';
import { ofConfigMaps, running } from '../controller/rig.js';

vi.mock('../../src/controller/children/apply-plan.js', { spy: true });

const env = (...names) => names.map((name) => ({ name, value: name }));
const ofContainer = (fields) => ({
  spec: { template: { spec: { containers: [{ name: 'app', ...fields }] } } },
});

/**
 * Each parent applies a Deployment of its name. One whose name starts with `plain` never repeats a
 * call, because of a field that apply drops, and so never takes the fast path.
 */
async function twins() {
  let runs = 0;
  const returned = new Map();
  const rig = await running([
    ofConfigMaps({
      uses: [Deployment],
      prune: true,
      async reconcile({ metadata: { name }, data }, ctx) {
        const { image = 'a', replicas = 1, skips, ...wish } = JSON.parse(data.wish);
        if (skips) return;
        const labels = { app: 'web' };
        const { template } = ofContainer({ image, env: env('A', 'B') }).spec;
        const child = {
          metadata: { name, labels, selfLink: name.startsWith('plain') ? String(runs++) : '' },
          spec: {
            replicas,
            selector: { matchLabels: labels },
            template: { metadata: { labels }, ...template },
          },
        };
        returned.set(name, await ctx.apply(Deployment, child, wish.options));
      },
    }),
  ]);
  return { ...rig, returned };
}

const options = [
  { owner: false },
  { onDelete: 'keep' },
  { initial: ['/spec/replicas'] },
  { takeOver: ['editor'] },
];
const wishes = fc.record(
  {
    image: fc.constantFrom('a', 'b'),
    replicas: fc.constantFrom(1, 2),
    options: fc.constantFrom(...options),
    skips: fc.constantFrom(false, false, true),
  },
  { requiredKeys: [] },
);
const edits = [
  { spec: { replicas: 5 } },
  { spec: { paused: true } },
  { metadata: { finalizers: ['example.com/hold'] } },
  { metadata: { labels: { app: null } } },
  { metadata: { labels: { other: 'x' } } },
  { metadata: { ownerReferences: null } },
  { metadata: { managedFields: [{}] } },
  ofContainer({ image: 'a', env: env('B', 'A') }),
];
const steps = fc.oneof(
  wishes.map((wish) => ({ wish })),
  fc.constantFrom('image', 'options').chain((name) => wishes.map((it) => ({ name, it }))),
  fc.constantFrom(...edits).map((edit) => ({ edit })),
  fc.constantFrom({ deletes: true }, {}),
);

const examples = [
  [{}, edits.map((edit) => ({ edit }))],
  [{}, options.flatMap((it) => [{ wish: { options: it } }, { wish: {} }])],
  [{}, [{ edit: { metadata: { finalizers: ['example.com/hold'] } } }, { deletes: true }]],
];

test('a repeated apply leaves and returns what a first one would, with as many writes', async () => {
  const { client, operator, write, returned } = await twins();
  const settled = () => operator.settled({ retry: false });
  let [round, writes] = [0, 0];
  let observedGeneration = 0;
  const stateOf = async (name) => {
    const child = await client.get(Deployment, name);
    if (!child) return undefined;
    const { generation, labels, ownerReferences, managedFields, annotations = {} } = child.metadata;
    return {
      generation,
      labels,
      spec: child.spec,
      owners: ownerReferences?.length,
      annotations: Object.keys(annotations).length,
      managers: managedFields?.length,
      returned: returned.get(name)?.status,
    };
  };
  await fc.assert(
    fc.asyncProperty(
      wishes,
      fc.array(steps, { minLength: 2, maxLength: 5 }),
      async (first, all) => {
        const names = [`fast-${++round}`, `plain-${round}`];
        const onChildren = async (act) => {
          for (const name of names) if (await client.get(Deployment, name)) await act(name);
          await settled();
        };
        let wish = {};
        for (const step of [{ wish: first }, ...all]) {
          wish = step.wish ?? (step.name ? { ...wish, [step.name]: step.it[step.name] } : wish);
          for (const name of names) await write(name, { wish: JSON.stringify(wish) });
          await settled();
          await onChildren(async (name) => {
            if (step.deletes) await client.delete(Deployment, name);
            if (step.edit)
              await client.patch(Deployment, name, step.edit, { fieldManager: 'editor' });
          });
          expect(await stateOf(names[0])).toEqual(await stateOf(names[1]));
          // The first change of status lets the call be remembered, and the second repeats it.
          for (const _ of [1, 2]) {
            const status = { observedGeneration: ++observedGeneration };
            await onChildren((name) =>
              client.patch(Deployment, name, { status }, { subresource: 'status' }),
            );
          }
          expect(await stateOf(names[0])).toEqual(await stateOf(names[1]));
        }
        const [fast, plain] = names.map((name) =>
          operator.writes.filter((it) => it.name === name && it.kind === 'Deployment'),
        );
        expect(fast.length).toBe(plain.length);
        writes += fast.length;
      },
    ),
    { numRuns: 15, examples, endOnFailure: true },
  );
  expect(writes).toBeGreaterThan(round);
});

test('a repeated apply repairs a child that has no generation to show an edit', async () => {
  const ports = [80, 81].map((port) => ({ name: `p${port}`, port, protocol: 'TCP' }));
  const { client, operator, put } = await running([
    ofConfigMaps({
      uses: [Service],
      async reconcile({ metadata: { name } }, ctx) {
        await ctx.apply(Service, { metadata: { name }, spec: { clusterIP: 'None', ports } });
      },
    }),
  ]);
  await put('a', {});
  const status = { loadBalancer: {}, conditions: [] };
  await client.patch(Service, 'a', { status }, { subresource: 'status' });
  await put('a', { again: '' });
  const { spec } = await client.get(Service, 'a');
  await client.patch(Service, 'a', { spec: { ports: spec.ports.toReversed() } });
  await operator.settled();
  expect((await client.get(Service, 'a')).spec.ports).toMatchObject(ports);
});

test("a change of a child's status does not make its parent work the child out again", async () => {
  const { client, operator, put, returned } = await twins();
  const plansFor = async (name, observedGeneration) => {
    vi.mocked(intentOf).mockClear();
    const status = { observedGeneration };
    await client.patch(Deployment, name, { status }, { subresource: 'status' });
    await operator.settled();
    expect(returned.get(name).status).toEqual(status);
    return vi.mocked(intentOf).mock.calls.length;
  };
  for (const name of ['fast', 'plain']) {
    await put(name, { wish: '{}' });
    await plansFor(name, 1);
  }
  expect([await plansFor('fast', 2), await plansFor('plain', 2)]).toEqual([0, 1]);
});
