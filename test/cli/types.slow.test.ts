import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { startFakeCluster } from 'kubeloop/testing';
import { parseObjects, stringifyYaml } from 'kubeloop/yaml';
import { expect, onTestFinished, test } from 'vitest';
import { readManifests } from '../../src/cli/manifest-files.js';
import { renderModule } from '../../src/cli/types/render.js';
import { servedKinds } from '../../src/cli/types/served-kinds.js';
import { docComment, literal } from '../../src/cli/types/syntax.js';
import { folder, kubeloop, project, root, typeCheck } from '../support/command.js';

const fixture = join(root, 'test/cli/types-crds.yaml');
const fixtureText = readFileSync(fixture, 'utf8');
const fixtureCrds = parseObjects(fixtureText).slice(1);
const upstream = join(root, '../shared/upstream');

function crd(kind, schema: unknown = { type: 'object' }, spec: object = {}) {
  const plural = `${kind.toLowerCase()}s`;
  const versions = [{ name: 'v1', served: true, schema: { openAPIV3Schema: schema } }];
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: plural },
    spec: { group: 'example.com', names: { kind, plural }, scope: 'Cluster', versions, ...spec },
  };
}

function generate(crds, note = (_text: string) => {}) {
  const sourced = crds.map((manifest, at) => ({ source: `${at}.yaml`, manifest }));
  return renderModule(servedKinds(sourced, note));
}

const descriptorsOf = (code) => [...code.matchAll(/^export const (\w+)/gm)].map(([, name]) => name);
const objectOf = (properties) => ({ type: 'object', properties });
const nested = (depth) => (depth === 0 ? { type: 'string' } : objectOf({ a: nested(depth - 1) }));

const hazards = [
  '*/',
  '/*',
  '*',
  '/',
  "'",
  '"',
  '\\',
  '\n',
  '\r',
  '\u2028',
  '\u202e',
  '\0',
  '\ud800',
];
const words = ['@ts-expect-error', '${a}', '__proto__', 'new', 'a', 'A', '-', '1', 'é', ' '];
const anyText = fc.string({ unit: fc.constantFrom(...hazards, ...words), maxLength: 5 });
const { anySchema } = fc.letrec((tie) => ({
  anySchema: fc
    .tuple(
      fc.record({ description: anyText, default: anyText, nullable: fc.boolean() }),
      fc.oneof(
        { maxDepth: 4 },
        fc.record({ type: fc.constant('string'), enum: fc.array(anyText, { maxLength: 3 }) }),
        fc.record({ type: fc.constant('array'), items: tie('anySchema') }),
        fc.record({ type: fc.constant('object'), additionalProperties: tie('anySchema') }),
        fc.record({
          type: fc.constant('object'),
          properties: fc.dictionary(anyText, tie('anySchema'), { maxKeys: 4 }),
          'x-kubernetes-embedded-resource': fc.boolean(),
          'x-kubernetes-preserve-unknown-fields': fc.boolean(),
        }),
      ),
    )
    .map(([remarks, form]) => ({ ...remarks, ...form })),
}));

const clashing = [
  ...['Object', 'Readonly', 'StoredMeta', 'class', 'my-kind', 'MyKind', 'ThingSpec'].map((it) =>
    crd(it),
  ),
  crd('Thing', objectOf({ spec: objectOf({ map: { type: 'object' } }) })),
  crd('Gateway', undefined, { group: 'a.example.com' }),
  crd('Gateway', undefined, { group: 'b-c.example.com' }),
];

const operator = `
import { defineController, defineOperator } from 'kubeloop';
import { RecordDnsExampleCom, Widget, WidgetV2beta1 } from './kinds.js';

const widgets = defineController({
  name: 'widgets',
  for: Widget,
  uses: [RecordDnsExampleCom, WidgetV2beta1],
  async reconcile({ metadata: { name }, spec }, ctx) {
    await ctx.apply(RecordDnsExampleCom, { metadata: { name: name + spec.size } });
    await ctx.status({ phase: 'Ready', conditions: [{ type: 'Ready', status: 'True' }] });
  },
});
export default defineOperator({ name: 'foreign', controllers: [widgets] });
`;

const usage = `
import type { Client, Context, ObjectMeta } from 'kubeloop';
import { expectTypeOf } from 'vitest';
import { RecordDnsExampleCom, Widget, WidgetV2beta1, type WidgetSpec, type WidgetStatus } from './kinds.js';

declare const client: Client, ctx: Context<Widget>, spec: WidgetSpec;
expectTypeOf(await client.list(Widget)).toEqualTypeOf<Widget[]>();
expectTypeOf(await ctx.get(Widget, 'a')).toEqualTypeOf<Widget | undefined>();
expectTypeOf<Widget['spec']>().toEqualTypeOf<WidgetSpec>();
expectTypeOf<Widget['status']>().toEqualTypeOf<WidgetStatus | undefined>();
expectTypeOf<Widget['data']>().toEqualTypeOf<Readonly<Record<string, string>> | undefined>();
expectTypeOf<Widget['metadata']['namespace']>().toEqualTypeOf<string>();
expectTypeOf<RecordDnsExampleCom['metadata']['namespace']>().toEqualTypeOf<string | undefined>();
expectTypeOf(spec.colour).toEqualTypeOf<'red' | "it's blue">();
expectTypeOf(spec.size).toEqualTypeOf<number>();
expectTypeOf(spec.port).toEqualTypeOf<number | string>();
expectTypeOf(spec.url).toEqualTypeOf<string | undefined>();
expectTypeOf(spec.path).toEqualTypeOf<string | null | undefined>();
expectTypeOf(spec.level).toEqualTypeOf<-1 | 1 | undefined>();
expectTypeOf(spec.mode).toEqualTypeOf<'a' | 'b' | undefined>();
expectTypeOf(spec.tag).toEqualTypeOf<string | undefined>();
expectTypeOf(spec.grid!).toEqualTypeOf<readonly (readonly (number | null)[])[]>();
expectTypeOf(spec.anything).toBeUnknown();
expectTypeOf(spec.values!.debug).toEqualTypeOf<boolean | undefined>();
expectTypeOf(spec.values!.other).toBeUnknown();
expectTypeOf(spec.template!.kind).toEqualTypeOf<string>();
expectTypeOf(spec.template!.metadata).toEqualTypeOf<ObjectMeta | undefined>();
expectTypeOf(spec.parts!.x!.count).toEqualTypeOf<number>();
expectTypeOf([spec['example.com/some-key']!, spec.someKey!.a!, spec['some-key']!.b!]).toEqualTypeOf<string[]>();

const metadata = { name: 'a' };
await client.create(Widget, { metadata, spec: { colour: 'red', marker: {}, anything: [1], template: { kind: 'A', more: 1 } } });
await ctx.apply(WidgetV2beta1, { metadata, whatever: { it: 'holds' } });
// @ts-expect-error not one of the colours
await ctx.apply(Widget, { metadata, spec: { colour: 'green' } });
// @ts-expect-error no such field
await ctx.apply(Widget, { metadata, spec: { color: 'red' } });
// @ts-expect-error the server would drop it
await ctx.apply(Widget, { metadata, spec: { marker: { a: 1 } } });
// @ts-expect-error not nullable
await ctx.apply(Widget, { metadata, spec: { url: null } });
// @ts-expect-error this kind has no spec
await ctx.apply(RecordDnsExampleCom, { metadata, spec: {} });
// @ts-expect-error no such phase
await ctx.status({ phase: 'Done' });
// @ts-expect-error objects are frozen
spec.size = 2;
`;

/** The types of upstream's CRDs, and each of its samples as a whole object and as a draft. */
async function upstreamFiles() {
  if (!existsSync(upstream)) {
    console.warn('there is no ../shared/upstream; only our own CRDs are type-checked');
    return {};
  }
  const objects: ReturnType<typeof parseObjects> = [];
  for await (const { manifest } of readManifests([upstream], true)) objects.push(manifest);
  const { stdout: code } = await kubeloop(['types', '-R', upstream]).exited;
  const names = descriptorsOf(code);
  const crds = objects.filter(({ kind }) => kind === 'CustomResourceDefinition');
  expect(names).toEqual(expect.arrayContaining(crds.map(({ spec }) => Object(spec).names.kind)));
  const samples = objects.filter(({ kind }) => names.includes(kind));
  expect(samples.length).toBeGreaterThan(20);
  const checks = samples.flatMap((sample) => [
    `(${JSON.stringify(sample)}) satisfies Whole<kinds.${sample.kind}>;`,
    `await client.create(kinds.${sample.kind}, ${JSON.stringify(sample)});`,
  ]);
  const head = `
    import type { Client, ObjectMeta } from 'kubeloop';
    import * as kinds from './upstream.js';
    type Whole<T> = Omit<T, 'metadata'> & { metadata: ObjectMeta };
    declare const client: Client;`;
  return { 'upstream.ts': code, 'samples.ts': [head, ...checks].join('\n') };
}

test('the code compiles, samples fit it, and mistakes do not', { timeout: 180_000 }, async () => {
  const random = fc.sample(anySchema, 60).map((spec, at) => crd(`Kind${at}`, objectOf({ spec })));
  const files = {
    'kinds.ts': generate(fixtureCrds),
    'odd.ts': generate([...clashing, ...random, crd('Deep', nested(64))]),
    'usage.ts': usage,
    'operator.ts': operator,
    ...(await upstreamFiles()),
  };
  expect(await typeCheck(project(files))).toBe('');
});

test('names stay apart, whatever the order of the CRDs', () => {
  const code = generate([...clashing, ...fixtureCrds]);
  expect(descriptorsOf(code)).toEqual([
    'GatewayAExampleCom',
    'GatewayBCExampleCom',
    'RecordDnsExampleCom',
    'Class',
    'MyKind',
    'MyKind_2',
    'ObjectExampleCom',
    'ReadonlyExampleCom',
    'StoredMetaExampleCom',
    'Thing',
    'ThingSpec',
    'Widget',
    'WidgetV2beta1',
  ]);
  expect(code).toContain('readonly spec?: ThingSpec_2;');
  expect(generate([...fixtureCrds, ...clashing, ...fixtureCrds].reverse())).toBe(code);
});

test('descriptions, defaults and deprecations become doc comments', () => {
  const code = generate(fixtureCrds);
  expect(code).toContain('   * How large it is.\n   * @default 1\n   */\n  readonly size: number;');
  expect(code).toContain('/** @deprecated use v1 */\nexport const WidgetV2beta1 =');
});

test('any text stays text, in a string and in a comment', () => {
  fc.assert(
    fc.property(anyText, (text) => {
      const code = [...docComment(text, { default: text }), literal(text)].join('\n');
      expect(runInNewContext(code)).toBe(text);
      expect(code.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u2028\u202e]/u);
    }),
  );
});

test('a CRD that drops no field needs no schema, and one that serves nothing is left out', () => {
  const notes: string[] = [];
  const legacy = { preserveUnknownFields: true, versions: [{ name: 'v1', served: true }] };
  const retired = { versions: [{ name: 'v1', served: false }] };
  const code = generate([crd('Old', {}, legacy), crd('Gone', {}, retired)], (it) => notes.push(it));
  expect(code).toContain('readonly metadata: StoredMeta;\n  readonly [field: string]: unknown;');
  expect(descriptorsOf(code)).toEqual(['Old']);
  expect(notes).toEqual(['1.yaml: the CRD gones serves no version, and is left out']);
});

test.for([
  [[{ ...crd('A'), apiVersion: 'apiextensions.k8s.io/v1beta1' }], 'get a newer file'],
  [[crd('A', {}, { scope: 'namespaced' })], '0.yaml: the CRD as: scope is "namespaced"; it must'],
  [[crd('A = 1; //')], 'it must be a name such as Greeting'],
  [[crd('A', {}, { versions: undefined })], 'spec.versions must list its versions'],
  [[crd('A', {}, { versions: [{ name: 'v1', served: 'false' }] })], 'true or false'],
  [[crd('A', null)], 'v1 has no schema.openAPIV3Schema'],
  [[crd('A', objectOf({ spec: { type: 'int' } }))], 'v1: the schema of .spec has the type "int"'],
  [[crd('A', objectOf({ spec: null }))], 'the schema of .spec is not a mapping'],
  [[crd('A', objectOf({ spec: { $ref: '#/a' } }))], 'the schema of .spec has a $ref'],
  [[crd('A', { required: true })], 'the schema has a "required" that is not a list'],
  [[crd('A', nested(65))], 'is nested more than 64 levels deep'],
  [
    [crd('A'), crd('A', nested(1))],
    'as.example.com is in 0.yaml and, with other contents, in 1.yaml',
  ],
] as const)('a bad CRD is refused: %$', ([crds, message]) => {
  expect(() => generate(crds)).toThrow(message);
});

test('an operator runs on generated kinds, and their CRDs are not its own', async () => {
  const cluster = await startFakeCluster({ crds: fixtureCrds });
  onTestFinished(() => cluster.stop());
  const cwd = project({ 'operator.ts': operator });
  const run = (...args) => kubeloop(args, { cwd, env: { KUBECONFIG: cluster.kubeconfig } });
  expect(await run('types', fixture, '-o', 'kinds.ts').exited).toEqual({
    code: 0,
    stdout: '',
    stderr: 'wrote 3 descriptors to kinds.ts\n',
  });

  const { stdout } = await run('manifests', './operator.ts', '--image', 'a').exited;
  expect(stdout).toContain('widgets/status');
  expect(stdout).not.toContain('CustomResourceDefinition');

  const { client } = cluster;
  const Widget = (await client.kind({ group: 'example.com', kind: 'Widget' }))!;
  const Record = (await client.kind({ group: 'dns.example.com', kind: 'Record' }))!;
  const spec = { colour: 'red', port: 80, url: 'a' };
  await client.create(Widget, { metadata: { name: 'w' }, spec });
  run('run', './operator.ts', '--metrics-bind-address=0', '--health-probe-bind-address=0');
  await expect
    .poll(() => client.get(Widget, 'w'), { timeout: 90_000 })
    .toMatchObject({ status: { phase: 'Ready' } });
  expect(await client.get(Record, 'w1')).toBeDefined();
}, 180_000);

test('a cluster gives the same code as the files, by any of their names', async () => {
  const cluster = await startFakeCluster({ crds: fixtureCrds });
  onTestFinished(() => cluster.stop());
  const types = (...names) =>
    kubeloop(['types', '--kubeconfig', cluster.kubeconfig, ...names]).exited;
  const [all, domain, named, missing] = await Promise.all([
    types(),
    types('example.com'),
    types('wd', 'Widget', 'widgets.example.com'),
    types('pods'),
  ]);
  expect([all.stdout, domain.stdout]).toEqual([generate(fixtureCrds), generate(fixtureCrds)]);
  expect(named.stdout).toBe(generate([fixtureCrds[0]]));
  expect(missing).toMatchObject({ code: 1, stdout: '' });
  expect(missing.stderr).toContain('has no CRD, group or custom kind named "pods"');
});

test('it reads folders and standard input, and overwrites only its own output', async () => {
  const cwd = folder({
    'crds/inner/a.yaml': stringifyYaml([crd('A')]),
    'mine.ts': 'export {};',
    'earlier.ts': generate([crd('Earlier')]),
    'kept.ts': generate([crd('Kept')]),
  });
  const types = (...args) => kubeloop(['types', ...args], { cwd }).exited;
  const refusals = [
    [[], 2, 'name CRD files'],
    [['crds', '-o', 'yaml'], 2, 'takes a TypeScript file'],
    [['crds', '-o', 'kept.ts'], 1, 'there is no CustomResourceDefinition in crds; -R'],
    [['crds', '-R', '-o', 'mine.ts'], 1, 'mine.ts was not written by "kubeloop types"'],
    [['-'], 1, 'there is no CustomResourceDefinition in standard input\n'],
    [['https://example.com/crds.yaml'], 2, 'a URL is not read'],
    [['cert-manager.io'], 1, 'pass --from-cluster'],
  ] as const;
  for (const [args, code, message] of refusals) {
    expect(await types(...args)).toMatchObject({ code, stderr: expect.stringContaining(message) });
  }
  await types('crds', '-R', '-o', 'earlier.ts');
  const textOf = (file) => readFileSync(join(cwd, file), 'utf8');
  expect(['mine.ts', 'kept.ts', 'earlier.ts'].map(textOf)).toEqual([
    'export {};',
    generate([crd('Kept')]),
    generate([crd('A')]),
  ]);

  const input = `\ufeff${fixtureText.replaceAll('\n', '\r\n')}`;
  const command = [join(root, 'dist/cli/main.js'), 'types', '-'];
  expect(execFileSync(process.execPath, command, { input, encoding: 'utf8' })).toBe(
    generate(fixtureCrds),
  );
});
