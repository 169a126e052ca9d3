import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { project, root, typeCheck } from './support/command.js';

const greeter = readFileSync(join(root, 'examples/greeting/greeter.js'), 'utf8');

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

const checks = `
import { createClient, defineController, defineResource, type BaseContext, type ClusterContext, type Context, type Controller, type KubernetesObject, type ObjectOf, type Patch, type Resource } from 'kubeloop';
import { Deployment } from 'kubeloop/api/apps/v1';
import { ConfigMap, Namespace, Pod, Secret, Service } from 'kubeloop/api/core/v1';
import { expectTypeOf } from 'vitest';
import { z } from 'zod';

const names = { group: 'example.com', version: 'v1', plural: 'things', scope: 'Namespaced' } as const;
const spec = z.object({ size: z.number(), extra: z.unknown() });
const status = z.object({ conditions: z.array(z.object({ type: z.string(), status: z.string() })) });
const Thing = defineResource({ ...names, kind: 'Thing', spec, status });
const Twin = defineResource({ ...names, kind: 'Twin', spec, status });
const Theirs = defineResource({ ...names, kind: 'Theirs', spec, external: true });
const Wide = defineResource({ ...names, kind: 'Wide', spec, fields: { data: z.string() } });
type Thing = ObjectOf<typeof Thing>;
declare function helper(ctx: Context<Thing>, base: BaseContext, part: Pick<ClusterContext, 'get' | 'list' | 'patch'>): void;
declare function nodeOf(pod: Pod): string;
declare const anyKind: Resource, anyKinds: Resource[], anyPatch: Patch, fields: Record<string, unknown>, value: unknown, text: string;

defineController({
  name: 'declared',
  for: { kind: Thing, wakeOn: (before, after) => before.spec.size < after.spec.size },
  uses: [
    ConfigMap, Theirs,
    { kind: Pod, transform: (pod) => ({ spec: { nodeName: pod.spec?.nodeName }, ports: 1 }) },
    { kind: Deployment, transform: ({ status }) => ({ status }) },
  ],
  watches: [{ kind: Namespace, keys: ({ metadata }) => [metadata] }],
  async reconcile(thing, ctx) {
    await Promise.all([ctx.get(Thing, 'a'), ctx.list(Namespace), ctx.get(Theirs, 'a'), ctx.live.get(Secret, 'a')]);
    // @ts-expect-error not in uses
    await ctx.get(Secret, 'a');
    // @ts-expect-error not in uses, though its objects have the same type
    await ctx.list(Twin);
    // @ts-expect-error not in uses
    await ctx.cluster('east').apply(Service, { metadata: { name: 'a' } });
    // @ts-expect-error not in uses
    await ctx.delete(Secret, 'a');
    // @ts-expect-error not in uses
    await ctx.patch(Secret, 'a', {});
    await ctx.get(anyKind, 'a');
    for (const kind of [ConfigMap, Thing]) await ctx.delete(kind, 'a');
    const generic = async <T extends KubernetesObject>(kind: Resource<T>): Promise<T | undefined> =>
      (await ctx.get(kind, 'a')) ?? ctx.patch(kind, 'a', { spec: {} });
    await generic(ConfigMap);
    helper(ctx, ctx, ctx);

    const pod = (await ctx.get(Pod, 'a'))!;
    expectTypeOf([pod.spec?.nodeName, pod.metadata.labels?.app]).toEqualTypeOf<(string | undefined)[]>();
    expectTypeOf(pod.ports).toBeNumber();
    nodeOf(pod);
    // @ts-expect-error dropped
    pod.status;
    // @ts-expect-error dropped
    pod.metadata.annotations;
    // @ts-expect-error dropped
    pod.spec?.containers.length;
    const [web] = await ctx.list(Deployment);
    expectTypeOf(web!.status?.conditions?.[0]?.type).toEqualTypeOf<string | undefined>();
    // @ts-expect-error dropped
    web!.spec;
    expectTypeOf(thing.status?.conditions?.[0]?.lastTransitionTime).toEqualTypeOf<string | undefined>();
  },
  // @ts-expect-error not in uses
  gone: (_key, ctx) => ctx.get(Secret, 'a'),
});
// @ts-expect-error there is no uses
defineController({ name: 'none', for: Thing, reconcile: (_, ctx) => ctx.get(Secret, 'a') });
// @ts-expect-error no such option
defineController({ name: 'typo', for: Thing, uses: [{ kind: Pod, readonly: true }], reconcile() {} });
const shared = { for: Thing, uses: [ConfigMap, Secret] };
const twins = [Thing, Twin];
((kind = Thing) => kind)(Twin);
new Map([['a', Thing]]).set('b', Twin);
export const allowed: Controller[] = [
  defineController({ name: 'twins', for: Pod, uses: twins, reconcile: (_, ctx) => [ctx.list(Thing), ctx.list(Twin)] }),
  defineController({ name: 'a', for: Thing, uses: 'dynamic', reconcile: (_, ctx) => ctx.get(Secret, 'a') }),
  defineController({ name: 'b', for: Thing, uses: [{ kind: 'dynamic' }], reconcile: (_, ctx) => ctx.get(Secret, 'a') }),
  defineController({ name: 'c', for: Thing, uses: anyKinds, reconcile: (_, ctx) => ctx.get(Secret, 'a') }),
  defineController({ name: 'd', for: Thing, uses: [Pod, anyKind], reconcile: (_, ctx) => ctx.get(Secret, 'a') }),
  defineController({ name: 'e', ...shared, reconcile: (_, ctx) => ctx.get(Secret, 'a') }),
  defineController({ name: 'f', for: Thing, reconcile: (_, ctx) => ctx.get(Secret, 'a'), uses: [{ kind: Secret, wakeOn: (a, b) => a.type !== b.type }] }),
  defineController({ name: 'g', for: Thing, uses: [Pod], reconcile: (_, ctx: Context<Thing>) => ctx.get(Pod, 'a') }),
  defineController({ name: 'h', for: Thing, uses: [Pod, ...(text ? [Secret] : [])], reconcile: (_, ctx) => ctx.get(Secret, 'a') }),
  defineController({ name: 'i', for: Thing, uses: [{ kind: Pod, namespaces: ['a'] }, { kind: Pod, transform: () => ({}) }], reconcile: async (_, ctx) => (await ctx.get(Pod, 'a'))?.status }),
  defineController<Thing, [Pod]>({ name: 'j', for: Thing, uses: [Pod], reconcile: (_, ctx) => ctx.get(Pod, 'a') }),
];

const client = createClient();
// @ts-expect-error a typo
await client.patch(Deployment, 'a', { spec: { replicaz: 1 } });
// @ts-expect-error a typo in a list
await client.patch(Pod, 'a', { spec: { containers: [{ name: 'a', imag: 'b' }] } }, { type: 'strategic' });
// @ts-expect-error a typo
await client.patch(Thing, 'a', { spce: { size: 1 } });
// @ts-expect-error not a number
await client.patch(Deployment, 'a', { spec: { replicas: 'two' } });
expectTypeOf(await client.patch(Deployment, 'a', { spec: { replicas: null, strategy: { type: text } } })).toEqualTypeOf<Deployment>();
await client.patch(Pod, 'a', { spec: { containers: [{ name: 'a', $patch: 'delete', resources: { limits: { cpu: 1 } } }] } });
await client.patch(Pod, 'a', { metadata: { labels: { a: null, [text]: 'b' }, finalizers: [] }, spec: fields, status: value });
await client.patch(Pod, 'a', [{ op: 'remove', path: '/spec' }]);
await client.patch(Pod, 'a', text ? { spec: {} } : { status: {} });
await client.patch(Pod, 'a', anyPatch);
await client.patch(Pod, 'a', fields);
await client.patch(Pod, 'a', JSON.parse(text));
await client.patch(Thing, 'a', { spec: { extra: { any: [1] }, [text]: 1 }, status: { observedGeneration: 1 } });
await client.patch(Theirs, 'a', { spec: { undeclared: 1 } });
await client.patch(Wide, 'a', { data: 'a' });
await client.patch(anyKind, 'a', { spec: { any: 1 } });
await client.patch(Pod, 'a', { status: { startTime: new Date() } });
const source = z.union([z.object({ url: z.string() }), z.object({ path: z.string() })]);
const Either = defineResource({ ...names, kind: 'Either', spec: z.object({ source }) });
await client.patch(Either, 'a', { spec: { source: { url: null, path: 'a' } } });
// @ts-expect-error in neither member
await client.patch(Either, 'a', { spec: { source: { pth: 'a' } } });
// @ts-expect-error not a list
await client.patch(Pod, 'a', { spec: { containers: { name: 'a' } } });
// @ts-expect-error not an object
await client.patch(Pod, 'a', { spec: 'a' });
// @ts-expect-error not a string
await client.patch(ConfigMap, 'a', { data: { a: { b: 'c' } } });
export async function patchAny<P extends Record<string, unknown>, V extends string>(patch: P, state: V) {
  await client.patch(Deployment, 'a', patch);
  await client.patch(Deployment, 'a', { spec: patch, metadata: { labels: { state } } });
  // @ts-expect-error a typo
  await client.patch(Deployment, 'a', { metadata: { lables: { state } } });
}
export const usingAny = <K extends Resource>(kind: K): Controller =>
  defineController({ name: 'k', for: Thing, uses: [kind, ConfigMap], reconcile: async (_, ctx) => [await ctx.get(kind, 'a'), (await ctx.get(ConfigMap, 'a'))?.data] });
export function forAny<Name extends string>(kind: Name): Controller {
  const Named = defineResource({ ...names, kind, spec });
  return defineController({ name: 'l', for: Named, reconcile: async (_, ctx) => (await ctx.get(Named, 'a'))?.spec.size });
}

const metadata = { name: 'a' };
const pod = await client.create(Pod, { metadata, spec: { containers: [{ resources: { limits: { cpu: 1, memory: '1Gi' } } }], volumes: [{ emptyDir: { sizeLimit: 1e9 } }] } });
expectTypeOf(pod.spec!.containers[0]!.resources!.limits!.cpu!).toEqualTypeOf<string>();
// @ts-expect-error not a quantity
await client.create(Pod, { metadata, spec: { containers: [{ env: [{ name: 'a', value: 1 }] }] } });
`;

test(
  'inferred types can be exported from a package with declarations',
  { timeout: 180_000 },
  async () => {
    const source = `
    import { defineController } from 'kubeloop';
    import { Pod } from 'kubeloop/api/core/v1';
    import { Greeting } from './greeter.js';
    export const kinds = [Pod, Greeting];
    export const pods = defineController({ name: 'pods', for: Pod, reconcile() {} });`;
    const folder = project({ 'source.ts': source, 'greeter.ts': greeter });
    // Through a link, the compiler could name any file of the checkout.
    expect(await typeCheck(folder, { declaration: true, preserveSymlinks: true })).toBe('');
  },
);

test(
  'types are inferred with no cast, and mistakes do not compile',
  { timeout: 180_000 },
  async () => {
    expect(
      await typeCheck(project({ 'usage.ts': usage, 'checks.ts': checks, 'greeter.ts': greeter })),
    ).toBe('');
  },
);
