import { z } from 'zod';

const rules = (...rule) => ({ 'x-kubernetes-validations': rule.map((rule) => ({ rule })) });
const named = z.object({ name: z.string() }).meta({ id: 'Named' });
const numbers = [-1, 0, 1, 1.5, 4, 5, 6, 10, 2 ** 31, '1'];

/** A schema, and values on which the API server must agree with zod. Each has both verdicts. */
export const translated: Record<string, [z.ZodType, unknown[]]> = {
  string: [z.string().min(2).max(3), ['a', 'ab', 'abcd', 12]],
  boolean: [z.boolean(), [true, 'true']],
  int: [z.int(), numbers],
  int32: [z.int32(), numbers],
  uint32: [z.uint32(), numbers],
  float64: [z.float64(), numbers],
  exclusiveBounds: [z.number().gt(0).lt(5), numbers],
  inclusiveBounds: [z.number().min(0).max(5), numbers],
  multiples: [z.int().multipleOf(2).multipleOf(5), numbers],
  fractionalIntBounds: [z.int().gt(0.5).max(5.5), numbers],
  fractionalBounds: [z.number().min(0.5).lt(5.5), [...numbers, 0.4, 0.5, 5.4, 5.5]],
  fractionalOpenBounds: [z.number().gt(-1.5).max(-0.5), [-2, -1.5, -1.4, -1, -0.5, -0.4, 0]],
  nestedIntOrString: [
    z.union([z.literal([1, 'a']), z.union([z.int().min(5), z.string().min(3)])]),
    [1, 4, 5, 'a', 'b', 'abc'],
  ],
  nullInBranch: [
    z.union([
      z.object({ a: z.literal('x').nullable(), b: z.int() }),
      z.object({ a: z.literal('y') }),
    ]),
    [{ a: null, b: 1 }, { a: 'y' }, { a: 'x' }],
  ],
  literal: [z.literal('a'), ['a', 'b']],
  numberLiterals: [z.literal([1, 1.5]), numbers],
  mixedLiterals: [z.literal([1, 'all']), [1, 2, 'all', 'none', '1']],
  enum: [z.enum(['a', 'b']), ['a', 'c']],
  numericEnum: [z.enum({ a: 1, b: 5 }), numbers],
  template: [z.templateLiteral([z.int(), 'px']), ['1px', 'px']],
  regexFlags: [z.string().regex(/^a.b$/is), ['A\nB', 'ac']],
  regexEscapes: [z.string().regex(/^\u00e9\u{1F600}[^]\p{Script=Greek}\/$/u), ['é😀\nα/', 'e']],
  severalPatterns: [z.string().startsWith('a.').endsWith('z').lowercase(), ['a.z', 'abz', 'a.Bz']],
  email: [z.email(), ['a@example.com', 'a@']],
  url: [z.url(), ['https://example.com/a', 'example']],
  uuid: [z.uuid(), ['3b241101-e2bb-4255-8caf-4136c566a962', '3b241101']],
  hostname: [z.hostname(), ['a.example.com', 'a b']],
  ipv4: [z.ipv4(), ['192.0.2.1', '192.0.2']],
  ipv6: [z.ipv6(), ['::1', '::ffff:192.0.2.1', '192.0.2.1']],
  cidrv4: [z.cidrv4(), ['192.0.2.0/24', '192.0.2.0/33']],
  cidrv6: [z.cidrv6(), ['2001:db8::/32', '192.0.2.0/24', '::1']],
  mac: [z.mac(), ['00:1a:2b:3c:4d:5e', '00']],
  base64: [z.base64(), ['', 'aGk=', 'aGk']],
  hash: [z.hash('md5'), ['0'.repeat(32), '0']],
  ids: [z.union([z.ulid(), z.nanoid(), z.e164()]), ['+14155550100', 'x'.repeat(21), '?']],
  datetime: [z.iso.datetime(), ['2026-01-02T03:04:05Z', '2026-01-02T03:04:05+01:00', '2026']],
  offset: [z.iso.datetime({ offset: true }), ['2026-01-02T03:04:05+01:00', '2026']],
  date: [z.iso.date(), ['2024-02-29', '2026-02-29']],
  time: [z.iso.time(), ['03:04', '25:00']],
  duration: [z.iso.duration(), ['P1W', 'P1Y2DT3M', 'PT1.5S', 'P', 'PT', 'P1DT', 'P1W1D', '1h']],
  nullable: [z.string().nullable(), ['a', null, 1]],
  nullableEnum: [z.enum(['a']).nullable(), ['a', null, 'b']],
  nullInLiterals: [z.literal(['a', 'b', null]), ['a', null, 'c']],
  nullableObject: [named.nullable(), [{ name: 'a' }, null, {}]],
  null: [z.null(), [null, 'a']],
  never: [z.object({ old: z.never().optional() }), [{}, { old: 1 }]],
  unknown: [z.array(z.unknown()), [[null, 1, 'a', { a: [{ b: null }] }], 'a']],
  json: [z.object({ a: z.json() }), [{ a: { b: [1, null] } }, { a: null }, {}]],
  array: [z.array(z.int()).min(1).max(2), [[], [1], [1, 2, 3], ['a']]],
  evenTuple: [z.tuple([z.number(), z.number()]), [[1], [1, 2], [1, 2, 3], [1, 'a']]],
  openTuple: [z.tuple([z.string()], z.string()), [[], ['a'], ['a', 'b'], [1]]],
  pruned: [named, [{ name: 'a', other: 1 }, {}]],
  strict: [z.strictObject({ a: z.int() }), [{ a: 1 }, {}]],
  loose: [z.looseObject({ a: z.int() }), [{ a: 1, b: { c: 2 } }, { b: 1 }]],
  record: [z.record(z.string(), z.int()), [{ a: 1 }, { a: 'b' }]],
  openRecord: [z.record(z.string(), z.unknown()), [{ a: { b: 1 } }, []]],
  enumRecord: [z.record(z.enum(['a', 'b']), z.int()), [{ a: 1, b: 2 }, { a: 1 }]],
  partialRecord: [z.partialRecord(z.enum(['a', 'b']), z.int()), [{ a: 1 }, { a: 'x' }]],
  checkedKeys: [
    z.record(z.string().min(2), z.int()).meta(rules('self.all(k, size(k) > 1)')),
    [{ ab: 1 }, { a: 1 }],
  ],
  defaults: [
    z.object({ a: z.int().default(1), b: z.object({ c: z.string().default('x') }).prefault({}) }),
    [{}, { a: 2, b: { c: 'y' } }, { a: 'a' }],
  ],
  wrappers: [z.lazy(() => z.string().brand('x').readonly().optional().nonoptional()), ['a', 1]],
  intOrString: [z.union([z.int().min(0), z.string().regex(/%$/)]), [1, -1, 1.5, '5%', '5', true]],
  intOrWord: [z.union([z.int().min(1), z.literal('a.b')]), [1, 0, 'a.b', 'axb']],
  wordOrInts: [z.union([z.literal([1, 5]), z.string().min(2)]), [1, 4, 'ab', 'a']],
  numberUnion: [z.union([z.int().max(1), z.number().min(5)]), [...numbers, 0.5, 5.5]],
  nestedUnion: [z.union([z.union([z.int(), z.string()]), z.null()]), [1, 'a', null, true]],
  arrayUnion: [z.union([z.array(z.literal('a')), z.array(z.literal('b'))]), [['a'], ['a', 'b']]],
  discriminated: [
    z.discriminatedUnion('type', [
      z.object({ type: z.literal('a'), size: z.int().max(1), a: named }),
      z.object({ type: z.literal('b'), size: z.int().min(5) }),
    ]),
    [
      { type: 'a', size: 1, a: { name: 'x' } },
      { type: 'a', size: 5, a: { name: 'x' } },
      { type: 'a', size: 1 },
      { type: 'b', size: 5 },
      { type: 'c', size: 5 },
    ],
  ],
  eitherField: [
    z.union([z.strictObject({ a: z.int() }), z.strictObject({ b: z.int() })]),
    [{ a: 1 }, { b: 1 }, { a: 1, b: 1 }, {}],
  ],
  xor: [z.xor([z.string().min(2), z.string().max(3)]), ['a', 'ab', 'abcd']],
  intersection: [
    named.and(z.object({ a: z.int() })),
    [{ name: 'a', a: 1 }, { name: 'a' }, { a: 1 }],
  ],
  scalarIntersection: [z.number().min(1).and(z.int().min(5)), numbers],
  refinedWithRule: [
    z
      .object({ min: z.int(), max: z.int() })
      .refine(({ min, max }) => min <= max)
      .meta(rules('self.min <= self.max')),
    [
      { min: 1, max: 2 },
      { min: 2, max: 1 },
    ],
  ],
  ruleOutsideWrapper: [
    z
      .string()
      .refine((text) => text !== 'a')
      .nullable()
      .meta(rules("self != 'a'")),
    ['b', 'a', null],
  ],
};

const Tree = z.object({
  get children() {
    return z.array(Tree);
  },
});

/** A schema that a CRD cannot hold, where the fault is below it, and what the error says. */
export const refused: Record<string, [unknown, string, RegExp]> = {
  refine: [z.string().refine(Boolean), '', /\.refine\(\).*CEL/],
  refineInWrappers: [z.string().refine(Boolean).describe('a').optional().nullable(), '', /refine/],
  refineOnUnion: [z.union([z.int(), z.string()]).refine(Boolean), '', /refine/],
  refineInUnion: [z.union([z.int().refine(Boolean), z.string()]), '', /refine/],
  refineInIntersection: [named.and(z.object({}).refine(Boolean)), '', /refine/],
  refineOnNamed: [named.refine(Boolean), '', /refine/],
  refineOnJson: [z.json().refine(Boolean), '', /refine/],
  superRefine: [z.array(z.object({ a: z.int().superRefine(() => {}) })), '[*].a', /superRefine/],
  refineOnKey: [z.record(z.string().refine(Boolean), z.int()), '', /keys/],
  transform: [z.string().transform(Number), '', /transform/],
  transformOnKey: [z.record(z.string().trim(), z.int()), '', /keys/],
  preprocess: [z.preprocess(String, z.string()), '', /preprocess/],
  pipe: [z.string().pipe(z.email()), '', /pipe/],
  codec: [z.stringbool(), '', /codec/],
  trim: [z.record(z.string(), z.string().trim()), '.*', /trim/],
  coerce: [z.coerce.number(), '', /coerce/],
  catch: [z.string().catch('a'), '', /catch/],
  success: [z.success(z.string()), '', /success/],
  computedDefault: [z.number().default(Math.random), '', /default differs/],
  bigint: [z.int64(), '', /bigint/],
  bigintLiteral: [z.literal(1n), '', /bigint/],
  date: [z.date(), '', /z\.iso\.datetime/],
  map: [z.map(z.string(), z.string()), '', /z\.record/],
  set: [z.set(z.string()), '', /list-type/],
  file: [z.file(), '', /File/],
  custom: [z.instanceof(URL), '', /instanceof/],
  symbol: [z.symbol(), '', /not JSON/],
  undefined: [z.undefined(), '', /not JSON/],
  void: [z.void(), '', /not JSON/],
  nan: [z.nan(), '', /not JSON/],
  function: [z.function(), '', /not JSON/],
  promise: [z.promise(z.string()), '', /not JSON/],
  jwt: [z.jwt(), '', /jwt/],
  emoji: [z.emoji(), '', /emoji/],
  ownFormat: [z.stringFormat('odd', Boolean), '', /odd/],
  httpUrl: [z.httpUrl(), '', /hostname or protocol/],
  cents: [z.number().multipleOf(0.01), '', /whole units/],
  lookahead: [z.string().regex(/^(?!a)/), '', /lookahead/],
  backreference: [z.string().regex(/(a)\1/), '', /backreference/],
  longRepeat: [z.string().regex(/a{1,2000}/), '', /1000/],
  recursion: [Tree, '.children[*]', /recursive/],
  mixedUnion: [z.union([z.string(), z.boolean()]), '', /boolean or string/],
  numberOrString: [z.union([z.string(), z.number()]), '', /number or string/],
  clashingFields: [
    z.union([z.object({ a: z.boolean() }), z.object({ a: named })]),
    '.a',
    /one type/,
  ],
  defaultInBranch: [z.union([z.object({ a: z.int().default(1) }), named]), '.a', /default/],
  ruleInBranch: [z.union([z.object({}).meta(rules('true')), named]), '', /validations/],
  tuple: [z.tuple([z.string(), z.int()]), '', /tuple/],
  catchall: [named.catchall(z.int()), '', /not both/],
  keyPattern: [z.record(z.string().regex(/^a/), z.int()), '', /keys/],
  numberKeys: [z.record(z.int(), z.int()), '', /keys/],
  looseRecord: [z.looseRecord(z.string().regex(/^a/), z.int()), '', /patternProperties/],
  misspelling: [z.string().meta({ 'x-kubernetes-validation': [] }), '', /no keyword/],
  optionalListKey: [
    z
      .array(named.partial())
      .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] }),
    '[*].name',
    /required/,
  ],
};
