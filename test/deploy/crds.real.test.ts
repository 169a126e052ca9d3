import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import fc from 'fast-check';
import { createClient, createLogger, defineOperator, defineResource, isInvalid } from 'kubeloop';
import { CustomResourceDefinition } from 'kubeloop/api/apiextensions/v1';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { installCrds, startCluster } from 'kubeloop/testing';
import { defineConversionWebhook, defineValidatingWebhook } from 'kubeloop/webhook';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { z } from 'zod';
import * as mini from 'zod/mini';
import { crdsOf, operatorCrds, resourcesOf } from '../../src/deploy/crds.js';
import { parseYaml } from '../../src/objects/yaml.js';
import { refused, translated } from './constructs.js';

const kindOf = (kind, options = {}) =>
  defineResource({
    group: 'example.com',
    version: 'v1',
    kind,
    plural: `${kind.toLowerCase()}s`,
    scope: 'Namespaced',
    ...options,
  });
const schemaOf = (options) =>
  crdsOf([kindOf('Thing', options)])[0].spec.versions[0].schema.openAPIV3Schema;

describe('what a CRD cannot hold', () => {
  test.each(Object.entries(refused))(
    '%s is an error that names its path',
    (_, [field, below, cause]) => {
      const print = () => schemaOf({ spec: z.object({ outer: z.object({ field }) }) });
      expect(print).toThrow(`CRD of Thing.example.com: v1: spec.outer.field${below}: `);
      expect(print).toThrow(cause);
    },
  );

  test('a refinement may be left unchecked on purpose', () => {
    const field = z.string().refine(Boolean).meta({ 'x-kubernetes-validations': [] });
    expect(schemaOf({ spec: z.object({ field }) }).properties.spec.properties).toEqual({
      field: { type: 'string' },
    });
  });

  test.each([
    [{ spec: { name: z.string() } }, /spec: this is not a schema/],
    [{ spec: mini.object({}) }, /spec: .*Standard JSON Schema/],
    [{ spec: { type: 'object', properties: { a: 'string' } } }, /spec\.a: this is not a schema/],
    [{ spec: { type: 'objekt' } }, /spec: "objekt" is not a type/],
    [{ spec: { type: 'object', if: {} } }, /spec: a CRD has no keyword "if"/],
    [{ spec: { $ref: 'other.json' } }, /spec: \$ref "other.json" is not in this schema/],
    [{ spec: { $ref: '#' } }, /spec: a CRD cannot be recursive/],
    [{ status: z.string() }, /status: it must be an object/],
    [{ fields: { metadata: z.object({}) } }, /fields\.metadata/],
    [{ group: 'example' }, /needs a dot/],
    [{ group: 'things.k8s.io' }, /api-approved/],
    [{ storage: false }, /storage: true/],
    [{ external: true }, /not ours/],
    [{ subresources: ['status'] }, /with external: true/],
    [{ ...kindOf('Other', {}) }, /descriptor was spread/],
  ])('%j is refused', (options, message) => {
    expect(() => schemaOf(options)).toThrow(message);
  });

  test('references that multiply are refused, not expanded', () => {
    const level = (at) => ({ $ref: `#/$defs/${at}` });
    const $defs = Array.from({ length: 40 }, (_, at) => ({
      properties: { a: level(at + 1), b: level(at + 1) },
    }));
    const spec = {
      $defs: Object.fromEntries([...$defs, { type: 'string' }].entries()),
      ...level(0),
    };
    expect(() => schemaOf({ spec })).toThrow(/100000 parts/);
  });

  test('versions must agree', () => {
    const v1 = kindOf('Thing');
    expect(() => crdsOf([v1, kindOf('Thing', { version: 'v2' })])).toThrow(/\(v1, v2\).*storage/);
    expect(() => crdsOf([v1, kindOf('Thing', { version: 'v2', scope: 'Cluster' })])).toThrow(
      /scope/,
    );
    expect(() => crdsOf([v1, kindOf('Thing', { spec: z.object({}) })])).toThrow(/differ on v1/);
    expect(crdsOf([v1, kindOf('Thing')])).toHaveLength(1);
  });
});

describe("an operator's CRDs", () => {
  const spec = z.object({});
  const same = (object) => object;

  test("leave out other projects' kinds", () => {
    const [v1, v2] = [kindOf('Converted'), kindOf('Converted', { version: 'v2' })];
    const operator = defineOperator({
      name: 'some',
      resources: [kindOf('Listed')],
      controllers: [
        {
          name: 'a',
          for: { kind: kindOf('Reconciled') },
          uses: [
            ConfigMap,
            kindOf('Bare'),
            { kind: kindOf('Used', { spec }) },
            { kind: 'dynamic' },
          ],
          watches: [{ kind: kindOf('Watched', { status: spec }), keys: () => [] }],
          reconcile() {},
        },
        {
          name: 'b',
          for: kindOf('Foreign', { spec, external: true }),
          uses: 'dynamic',
          reconcile() {},
        },
      ],
      webhooks: [
        defineValidatingWebhook({ for: kindOf('Admitted', { spec }), validate() {} }),
        defineValidatingWebhook({ for: kindOf('BareAdmitted'), validate() {} }),
        defineConversionWebhook({ hub: v2, spokes: [{ kind: v1, toHub: same, fromHub: same }] }),
      ],
    });
    expect(
      resourcesOf(operator)
        .map(({ kind }) => kind)
        .sort()
        .join(' '),
    ).toBe('Admitted Converted Converted Listed Reconciled Used Watched');
  });

  test('have no version that their webhook cannot convert', () => {
    const [v1, v2, v3] = [1, 2, 3].map((n) =>
      kindOf('Thing', { version: `v${n}`, storage: n === 1 }),
    );
    const webhooks = [
      defineConversionWebhook({ hub: v1, spokes: [{ kind: v2, toHub: same, fromHub: same }] }),
    ];
    const operator = defineOperator({ name: 'some', controllers: [], resources: [v3], webhooks });
    expect(() => operatorCrds(operator, { namespace: 'a' })).toThrow(/lacks v3/);
  });
});

describe('on a real server', () => {
  let cluster, client;
  const warnings = [];
  beforeAll(async () => {
    cluster = await startCluster();
    const log = createLogger({ level: 'warn', output: { write: (line) => warnings.push(line) } });
    client = createClient({ connection: cluster.connection, log });
  });
  afterAll(async () => {
    client?.close();
    await cluster?.stop();
  });

  const install = (...resources) => installCrds(client, resources);
  const judge = (crd) =>
    client.create(CustomResourceDefinition, crd, { dryRun: true, fieldValidation: 'Strict' });
  const metadata = { namespace: 'default', name: 'a' };
  /** What the server would store, or `undefined` if it refuses. */
  const stored = (kind, fields) =>
    client
      .create(kind, { metadata, ...fields }, { dryRun: true, fieldValidation: 'Ignore' })
      .catch((error) => (isInvalid(error) ? undefined : Promise.reject(error)));

  describe('zod constructs', () => {
    const fields = Object.entries(translated).map(([name, [schema]]) => [name, schema.optional()]);
    const Construct = kindOf('Construct', { spec: z.object(Object.fromEntries(fields)) });
    beforeAll(() => install(Construct));

    test.each(Object.entries(translated))(
      '%s has the verdicts and results of zod',
      async (name, [schema, values]) => {
        const expected = values.map((value) => schema.safeParse(value));
        const objects = await Promise.all(
          values.map((value) => stored(Construct, { spec: { [name]: value } })),
        );
        expect(new Set(expected.map(({ success }) => success)).size).toBe(2);
        expect(objects.map((object) => (object ? object.spec[name] : 'refused'))).toEqual(
          expected.map(({ success, data }) => (success ? data : 'refused')),
        );
      },
    );

    test('draw no warning', async () => {
      warnings.length = 0;
      await judge(crdsOf([kindOf('Quiet', Construct.crd)])[0]);
      expect(warnings).toEqual([]);
    });
  });

  test('any composition of constructs is refused with its path, or accepted by the server', async () => {
    const leaves = Object.values(translated)
      .map(([schema]) => schema)
      // The server limits the estimated cost of CEL rules in unbounded lists.
      .filter((schema) => !schema.meta()?.['x-kubernetes-validations']);
    const { schema } = fc.letrec((tie) => {
      const pair = fc.tuple(tie('schema'), tie('schema'));
      return {
        schema: fc.oneof(
          { maxDepth: 3 },
          fc.constantFrom(...leaves),
          tie('schema').map((one) => z.array(one)),
          tie('schema').map((one) => one.nullable()),
          tie('schema').map((one) => z.record(z.string(), one)),
          pair.map(([a, b]) => z.object({ a, b: b.optional() })),
          pair.map(([a, b]) => z.union([a, b])),
          pair.map(([a, b]) => z.union([z.object({ a }), z.strictObject({ b })])),
          pair.map(([a, b]) => z.intersection(a, b)),
        ),
      };
    });
    const accepted = fc.sample(schema, 400).filter((field) => {
      try {
        return schemaOf({ spec: z.object({ field }) });
      } catch (error) {
        expect(error.message).toMatch(/^CRD of Thing.example.com: v1: spec\.field/);
        return false;
      }
    });
    expect(accepted.length).toBeGreaterThan(150);
    const spec = z.object(Object.fromEntries(accepted.map((field, at) => [`f${at}`, field])));
    await judge(crdsOf([kindOf('Composed', { spec })])[0]);
  });

  test('without schemas, every field survives', async () => {
    const Open = kindOf('Open');
    await install(Open);
    const fields = { spec: { a: { b: 2n ** 62n } }, data: [1] };
    expect(await client.create(Open, { metadata, ...fields })).toMatchObject(fields);
    const status = { c: { d: 1 } };
    expect(await client.patch(Open, metadata, { status }, { subresource: 'status' })).toMatchObject(
      { status },
    );
  });

  test('spec is there whenever its type says so', async () => {
    const Demanding = kindOf('Demanding', { spec: z.object({ a: z.int() }) });
    const Easy = kindOf('Easy', { spec: z.object({ a: z.int().default(1) }) });
    const Optional = kindOf('Optional', { spec: z.object({ a: z.int() }).optional() });
    const Flat = kindOf('Flat', { fields: { a: z.int(), b: z.int().optional() }, status: false });
    await install(Demanding, Easy, Optional, Flat);
    expect(await stored(Demanding, {})).toBeUndefined();
    expect((await stored(Easy, {})).spec).toEqual({ a: 1 });
    expect(Object.keys(await stored(Optional, {}))).toEqual(['apiVersion', 'kind', 'metadata']);
    expect(await stored(Flat, { b: 1 })).toBeUndefined();
    expect(await stored(Flat, { a: 1 })).toMatchObject({ a: 1 });
  });

  test('status is written in parts, and conditions keep what the runtime fills in', async () => {
    const conditions = z.array(z.object({ type: z.string(), status: z.string() }));
    const Job = kindOf('Job', { status: z.object({ text: z.string(), conditions }) });
    await install(Job);
    await client.create(Job, { metadata });
    const filledIn = { observedGeneration: 1, lastTransitionTime: '2026-01-02T03:04:05Z' };
    const status = { conditions: [{ type: 'Ready', status: 'True', ...filledIn }] };
    expect(
      (await client.patch(Job, metadata, { status }, { subresource: 'status' })).status,
    ).toEqual(status);
  });

  test('versions, scale, columns, short names, selectable fields, list types and rules work', async () => {
    const ports = z
      .array(z.object({ name: z.string() }))
      .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] });
    const common = {
      spec: z.object({ replicas: z.int32(), colour: z.string(), ports: ports.optional() }),
      status: z.object({ replicas: z.int32() }),
    };
    const Old = kindOf('App', { ...common, version: 'v1beta1', deprecated: 'use v1' });
    const App = kindOf('App', {
      ...common,
      storage: true,
      shortNames: ['ap'],
      scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' },
      printerColumns: [{ name: 'Colour', type: 'string', jsonPath: '.spec.colour' }],
      selectableFields: ['.spec.colour'],
      validations: [{ rule: 'self.spec.colour != self.metadata.name' }],
    });
    await install(Old, App);
    const spec = { replicas: 1, colour: 'red' };
    expect(await stored(App, { spec: { ...spec, colour: 'a' } })).toBeUndefined();
    expect(
      await stored(App, { spec: { ...spec, ports: [{ name: 'a' }, { name: 'a' }] } }),
    ).toBeUndefined();
    await client.create(App, { metadata, spec });
    await client.subresource(App, metadata, 'scale', {
      method: 'PATCH',
      body: { spec: { replicas: 3 } },
    });
    expect((await client.get(Old, metadata)).spec.replicas).toBe(3);
    expect(warnings.join()).toContain('use v1');
    expect(await client.list(App, { fields: 'spec.colour=red' })).toHaveLength(1);
    const headers = { accept: 'application/json;as=Table;v=v1;g=meta.k8s.io' };
    expect((await client.request('/apis/example.com/v1/apps', { headers })).rows[0].cells).toEqual([
      'a',
      'red',
    ]);
    await expect.poll(async () => (await client.kind(App))?.shortNames).toEqual(['ap']);
  });

  test('raw JSON Schema, in the styles of several drafts and of CRDs', async () => {
    const Raw = kindOf('Raw', {
      spec: {
        $schema: 'http://json-schema.org/draft-07/schema#',
        definitions: { port: { type: 'integer', exclusiveMinimum: 0 } },
        type: 'object',
        additionalProperties: false,
        oneOf: [{ required: ['port'] }, { required: ['tags'] }],
        properties: {
          port: { $ref: '#/definitions/port', description: 'A port.' },
          tags: { type: ['array', 'null'], items: { type: 'string' }, uniqueItems: true },
          mode: { const: 'fast' },
          free: { type: 'object' },
          size: {
            'x-kubernetes-int-or-string': true,
            anyOf: [{ type: 'integer' }, { type: 'string' }],
          },
          template: { type: 'object', 'x-kubernetes-embedded-resource': true },
        },
      },
    });
    await install(Raw);
    const template = { apiVersion: 'v1', kind: 'ConfigMap', data: { a: 'b' } };
    for (const spec of [
      { port: 1, mode: 'fast', free: { a: 1 }, size: '1Gi', template },
      { tags: ['a'] },
      { tags: null },
    ]) {
      expect((await stored(Raw, { spec }))?.spec).toEqual(spec);
    }
    for (const spec of [
      {},
      { port: 0 },
      { port: 1, tags: [] },
      { tags: ['a', 'a'] },
      { port: 1, mode: 'slow' },
    ]) {
      expect(await stored(Raw, { spec })).toBeUndefined();
    }
  });

  test("the schemas of other projects' CRDs pass through", async ({ skip }) => {
    const folder = fileURLToPath(new URL('../../../shared/upstream', import.meta.url));
    skip(!existsSync(folder), 'there is no ../shared/upstream');
    const crds = readdirSync(folder, { recursive: true, encoding: 'utf8' })
      .filter((file) => file.endsWith('.yaml'))
      .map((file) => readFileSync(join(folder, file), 'utf8'))
      .filter((text) => text.includes('openAPIV3Schema') && !/^\s*\{\{/m.test(text))
      .flatMap((text) => parseYaml(text))
      .filter(({ kind }) => kind === 'CustomResourceDefinition');
    expect(crds.length).toBeGreaterThan(5);
    for (const {
      spec: { names, versions },
    } of crds) {
      const { spec, status } = versions[0].schema.openAPIV3Schema.properties;
      await judge(crdsOf([kindOf(names.kind, { spec, status })])[0]);
    }
  });
});
