import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { project, root, typeCheck } from './support/command.js';

const usage = `
import { createClient, defineController, defineOperator, defineResource, thaw, type KubernetesObject, type ObjectOf } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Pod, Secret } from 'kubeloop/api/core/v1';
import { expectTypeOf } from 'vitest';
import { z } from 'zod';
import { Greeting } from './greeter.js';

const names = { group: 'example.com', version: 'v1', kind: 'Thing', plural: 'things' };
const condition = z.object({ type: z.string(), status: z.enum(['True', 'False']), reason: z.string(), lastTransitionTime: z.string() });
const Thing = defineResource({
  ...names, scope: 'Cluster',
  spec: z.object({ size: z.number().default(1), tags: z.array(z.string()) }),
  status: z.object({ ready: z.boolean(), conditions: z.array(condition) }),
});
const Loose = defineResource({ ...names, scope: 'Namespaced' });
interface Stated extends KubernetesObject { readonly colour: string }
const Stated = defineResource<Stated>({ ...names, scope: 'Cluster' });

expectTypeOf<ObjectOf<typeof Greeting>['spec']>().toEqualTypeOf<{ readonly name: string; readonly settings: string }>();
expectTypeOf<ObjectOf<typeof Greeting>['metadata']['namespace']>().toEqualTypeOf<string>();
expectTypeOf<ObjectOf<typeof Loose>['spec'][string]>().toBeUnknown();
expectTypeOf<ObjectOf<typeof Stated>['colour']>().toBeString();

const things = defineController({
  name: 'things',
  for: { kind: Thing, wakeOn: (before, after) => before.spec.size !== after.spec.size },
  uses: [
    ConfigMap, Deployment, Loose,
    { kind: Secret, readOnly: true },
    { kind: Pod, indexes: { node: (pod) => [pod.spec?.nodeName ?? ''] } },
    { kind: 'dynamic', transform: (object) => ({ status: object.status }) },
  ],
  watches: [{ kind: Namespace, keys: (namespace) => (namespace.status?.phase ? [namespace.metadata] : []) }],
  finalizer: { name: 'example.com/x', cleanup: async (thing) => void thing.spec.tags.length },
  async reconcile(thing, ctx) {
    expectTypeOf(thing.spec.size).toBeNumber();
    expectTypeOf(thing.status?.ready).toEqualTypeOf<boolean | undefined>();
    expectTypeOf(await ctx.get(ConfigMap, 'a')).toEqualTypeOf<ConfigMap | undefined>();
    expectTypeOf(await ctx.cluster('east').list(Pod, { labels: { app: 'a' } })).toEqualTypeOf<Pod[]>();
    await ctx.status({ ready: null, conditions: [{ type: 'Ready', status: 'True', reason: 'Done' }] });
    await ctx.apply(Loose, { metadata: { name: 'a' }, spec: { anything: [1] } });
    const web = (await ctx.get(Deployment, { namespace: 'a', name: 'web' }))!;
    await ctx.apply(Deployment, { metadata: { name: 'copy' }, spec: web.spec });
    const copy = thaw(web);
    copy.spec!.template.spec!.containers.push({ name: 'more' });
    await ctx.update(Deployment, copy);
    const kind = (await ctx.kind({ group: 'example.com', kind: 'Later' }))!;
    await ctx.apply(kind, { metadata: { name: 'a' }, anything: { goes: true } });
    expectTypeOf((await ctx.get(kind, 'a'))!.spec).toBeUnknown();
    ctx.start(defineController({ name: 'later', for: kind, reconcile() {} }));
    // @ts-expect-error objects are frozen
    thing.spec.tags.push('x');
    // @ts-expect-error no such status field
    await ctx.status({ redy: true });
    // @ts-expect-error no such field
    await ctx.apply(ConfigMap, { metadata: { name: 'a' }, dta: {} });
    // @ts-expect-error not a string
    await ctx.apply(ConfigMap, { metadata: { name: 'a' }, data: { n: 1 } });
  },
});
const concise = defineController({
  name: 'concise',
  for: Loose,
  uses: 'dynamic',
  reconcile: (_object, ctx) => ctx.status({ anything: 1 }),
  onError: (error, _object, ctx) => ctx.status({ error: error.message }),
});
defineOperator({ name: 'typed', controllers: [things, concise] });
expectTypeOf(await createClient().list(Greeting)).toEqualTypeOf<ObjectOf<typeof Greeting>[]>();
`;

test(
  'types are inferred with no cast, and mistakes do not compile',
  { timeout: 180_000 },
  async () => {
    const greeter = readFileSync(join(root, 'examples/greeting/greeter.js'), 'utf8');
    expect(await typeCheck(project({ 'usage.ts': usage, 'greeter.ts': greeter }))).toBe('');
  },
);
