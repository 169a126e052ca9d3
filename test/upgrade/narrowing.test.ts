import fc from 'fast-check';
import { defineResource } from 'kubeloop';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { crdChangesOf } from '../../src/deploy/crd-changes.js';
import { crdsOf } from '../../src/deploy/crds.js';
import { narrowingsOf } from '../../src/deploy/narrowing.js';
import { coerce } from '../../src/testing/fake/schema/structural.js';
import { validateValue } from '../../src/testing/fake/schema/validate.js';

const names = {
  group: 'example.com',
  kind: 'Disk',
  plural: 'disks',
  scope: 'Cluster',
  version: 'v1',
};
const crd = (...versions) => crdsOf(versions.map((it) => defineResource({ ...names, ...it })))[0];
const changesOf = (before, after) => {
  const { breaks, schemas } = crdChangesOf(before, after);
  return [
    ...breaks,
    ...schemas.flatMap((it) => it.narrowings.map(({ path, change }) => `${path} ${change}`)),
  ];
};
const ofField = (before, after) =>
  changesOf(...[before, after].map((a) => crd({ spec: z.object({ id: z.string(), a }) })));
const [text, int] = [z.string(), z.int32()];
const variant = (type, fields = {}) => z.object({ type: z.literal(type), ...fields });
const union = (...variants) => z.discriminatedUnion('type', variants);
const withRule = (rule) => text.meta({ 'x-kubernetes-validations': [{ rule }] });

describe('a schema', () => {
  test.each([
    ['a new optional field', z.object({}), z.object({ b: text.optional() })],
    ['a new field with a default', z.object({}), z.object({ b: text.default('x') })],
    [
      'a required field in a new object',
      z.object({}),
      z.object({ b: z.object({ c: text }).optional() }),
    ],
    ['a field that becomes optional', text, text.optional()],
    ['wider bounds', int.min(2).max(3), int.min(1)],
    ['a wider type', int, z.number()],
    ['an integer or a string', text, z.union([z.int(), text])],
    ['more values', z.enum(['a']).nullable(), z.enum(['a', 'b']).nullable()],
    [
      'another variant',
      union(variant('a'), variant('b')),
      union(variant('a'), variant('b'), variant('c', { d: text })),
    ],
    ['a struct that becomes a map', z.object({ b: text }), z.record(text, text)],
    ['a struct that keeps everything', z.object({ b: z.array(text) }), z.unknown()],
    ['a description', text, text.describe('New words.')],
    ['a rule that is dropped', withRule('self != ""'), text],
  ])('is safe with %s', (_name, before, after) => {
    expect(ofField(before, after)).toEqual([]);
  });

  test.each([
    [z.array(z.object({ b: text.optional() })), z.array(z.object({})), 'spec.a[*].b is removed'],
    [text.optional(), text, 'spec.a is now required'],
    [z.looseObject({}), z.object({}), 'spec.a.* is no longer kept'],
    [
      z.looseObject({}),
      z.looseObject({ b: text.optional() }),
      'spec.a.b must now be string, and was of any type',
    ],
    [z.record(text, text), z.record(text, text.max(3)), 'spec.a.* has maxLength 3, and had none'],
    [int, text, 'spec.a must now be string, and was integer'],
    [int.min(1), int.min(2), 'spec.a has minimum 2, and had 1'],
    [z.enum(['a', 'b']), z.enum(['a']), 'spec.a may no longer be "b"'],
    [text.nullable(), text, 'spec.a may no longer be null'],
    [text, text.regex(/^a/), 'spec.a has pattern "^a", and had none'],
    [text, withRule('self == oldSelf'), 'spec.a has the new rule "self == oldSelf"'],
    [int.default(1), int.default(2), 'spec.a has the default 2, and had 1'],
    [
      z.array(text),
      z.array(text).meta({ 'x-kubernetes-list-type': 'set' }),
      'spec.a is now merged as a set, and was as usual',
    ],
    [
      union(variant('a', { b: text.optional() }), variant('b')),
      union(variant('a', { b: text }), variant('b')),
      'spec.a has other alternatives in oneOf',
    ],
  ])('breaks with case %#', (before, after, change) => {
    expect(ofField(before, after)).toEqual([change]);
  });

  test('that is called safe keeps every value that was valid', () => {
    const small = fc.integer({ min: 0, max: 3 });
    const some = (model) => fc.record(model, { requiredKeys: ['type'] });
    const scalar = fc.oneof(
      some({
        type: fc.constantFrom('integer', 'number'),
        minimum: small,
        maximum: small,
        exclusiveMaximum: fc.boolean(),
        nullable: fc.boolean(),
      }),
      some({
        type: fc.constant('string'),
        maxLength: small,
        enum: fc.subarray(['', 'a', 'ab'], { minLength: 1 }),
      }),
      fc.constant({ type: 'string', default: 'a' }),
    );
    const field = fc.oneof(
      scalar,
      some({ type: fc.constant('array'), maxItems: small, items: scalar }),
    );
    const required = fc.subarray(['a', 'b']);
    const parts = {
      required,
      oneOf: fc.array(fc.record({ required }), { minLength: 1, maxLength: 2 }),
      anyOf: fc.array(fc.record({ required }), { minLength: 1, maxLength: 2 }),
      'x-kubernetes-preserve-unknown-fields': fc.constant(true),
      a: field,
      b: field,
    };
    const model = fc.record(parts, { requiredKeys: [] });
    const schemaOf = ({ a, b, ...rest }) =>
      JSON.parse(JSON.stringify({ ...rest, type: 'object', properties: { a, b } }));
    const values = [undefined, null, 0, 1, 3, 4, 0.5, '', 'a', 'ab', 'abcd', [], [1], ['a', 'a']];
    const objects = values.flatMap((a) => values.map((b) => JSON.parse(JSON.stringify({ a, b }))));
    const fits = (schema, value) => {
      const unknown = [];
      const kept = coerce(schema, value, 'spec', { unknown, keepNulls: true });
      return unknown.length === 0 && validateValue(schema, kept, 'spec').length === 0;
    };
    let judged = 0;
    fc.assert(
      fc.property(model, model, fc.constantFrom(...Object.keys(parts)), (base, other, changed) => {
        const [before, after] = [base, { ...base, [changed]: other[changed] }].map(schemaOf);
        if (narrowingsOf(before, after, 'spec').length > 0) return;
        const valid = objects.filter((it) => fits(before, it));
        judged += valid.length;
        expect(valid.filter((it) => !fits(after, it))).toEqual([]);
      }),
      { numRuns: 1500 },
    );
    expect(judged).toBeGreaterThan(1000);
  });
});

describe('a CRD', () => {
  const [v1, v2] = [
    { spec: z.object({ a: text }) },
    { version: 'v2', storage: true, spec: z.object({ a: text }) },
  ];
  const scale = { specReplicasPath: '.spec.n', statusReplicasPath: '.status.n' };
  test.each([
    [[{}], [{ scope: 'Namespaced' }], 'the scope is now Namespaced'],
    [[{ shortNames: ['d'] }], [{}], 'kubectl no longer knows it as "d"'],
    [[{}], [{ status: false }], 'v1 loses the status subresource'],
    [[{ scale }], [{}], 'v1 loses the scale subresource'],
    [[v1], [v2], 'v1 is removed, and objects may be stored in it'],
    [[v1, v2], [{ ...v1, served: false }, v2], 'v1 is no longer served'],
    [
      [v1],
      [
        { ...v1, storage: true },
        { version: 'v2', spec: z.object({}) },
      ],
      'spec.a is removed',
    ],
    [[v1], [v1, { ...v2, spec: z.object({ a: text, b: text.optional() }) }], 'spec.b is removed'],
    [[v1, v2], [{ spec: z.object({ a: text, c: text.optional() }) }, v2], 'spec.c is removed'],
    [[{ ...v1, served: false }], [{ served: false, spec: z.object({}) }], 'spec.a is removed'],
  ])('breaks with case %#', (before, after, change) => {
    expect(changesOf(crd(...before), crd(...after))).toEqual([expect.stringContaining(change)]);
  });

  test('may gain an equal version, and lose one that nobody uses', () => {
    expect(changesOf(crd(v1), crd(v1, v2))).toEqual([]);
    const migrated = { ...crd({ ...v1, served: false }, v2), status: { storedVersions: ['v2'] } };
    expect(changesOf(migrated, crd(v2))).toEqual([]);
    expect(changesOf(crd({ ...v1, status: false }), crd(v1))).toEqual([]);
  });
});
