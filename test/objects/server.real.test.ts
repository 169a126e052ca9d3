// The rules for objects, judged by the real kubectl and kube-apiserver.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { ApiError, formatQuantity, isQuantity, KubeloopError } from 'kubeloop';
import { HorizontalPodAutoscaler } from 'kubeloop/api/autoscaling/v2';
import { ConfigMap, Secret } from 'kubeloop/api/core/v1';
import { startCluster, type RealCluster } from 'kubeloop/testing';
import { parseYaml, stringifyYaml } from 'kubeloop/yaml';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { formatFields, meetsFields, parseFields } from '../../src/objects/field-selectors.js';
import { canonicalJson, field, parseJson } from '../../src/objects/json.js';
import { formatLabels, meetsLabels, parseLabels } from '../../src/objects/selectors.js';
import { describeServer, everyApi } from '../support/describe-server.js';
import { awkwardText, jsonValue, quantity } from './arbitraries.js';

let cluster: RealCluster;
beforeAll(async () => void (cluster = await startCluster({ apiServerFlags: everyApi })));
afterAll(() => cluster?.stop());

const soupOf = (pieces: string[], maxLength: number) =>
  fc.string({ unit: fc.constantFrom(...pieces), minLength: 1, maxLength, size: 'max' });

describe('YAML', () => {
  const head = { apiVersion: 'example.com/v1', kind: 'Sample', metadata: { name: 'a' } };

  /** The field `value` of a document, as kubectl reads it. */
  function readByKubectl(input: string): unknown[] {
    const args = ['--kubeconfig', cluster.kubeconfig, 'label', '--local', '-f-', '-ojson', 'a=b'];
    const { stdout, stderr } = spawnSync(cluster.kubectl, args, {
      input,
      encoding: 'utf8',
      maxBuffer: 2 ** 28,
    });
    expect(stderr).toBe('');
    return field(parseJson(stdout), 'value') as unknown[];
  }

  function expectSameReading(items: string[]): void {
    const text = `${stringifyYaml([head])}value:\n${items.map((item) => `- ${item}\n`).join('')}`;
    const named = (values) => values.map((value, at) => `${items[at]} => ${canonicalJson(value)}`);
    expect(named(field(parseYaml(text)[0], 'value'))).toEqual(named(readByKubectl(text)));
  }

  const numerals = soupOf(
    [...'0001789_.+-eExXoObBf:'.split(''), '9007199254740993', '922337203685477580'],
    5,
  );
  const scalars = fc.sample(numerals, 6000).filter((text) => text !== '-' && !text.endsWith(':'));
  const words =
    'y Y yEs NO on OFF ~ Null nULL True tRUE = << 2001-12-14 2001-12-14T21:59:43Z'.split(' ');

  test('scalars are read as kubectl reads them', () => expectSameReading([...scalars, ...words]));

  test('keys are read as kubectl reads them', () => {
    // kubectl refuses an integer key past 63 bits.
    const keys = [
      ...scalars.filter((text) => text.length < 17),
      'on',
      'N',
      '.inf',
      '3.14159265358979',
    ];
    expectSameReading(keys.map((key) => `${key}: x`));
  });

  test('structures are read as kubectl reads them', () => {
    expectSameReading([
      '[&a {x: 1, z: 1}, &b {x: 2, w: 2}, {z: 0, <<: [*a, *b], w: 5}, {"<<": *a}]',
      '{a: 1, a: 2}',
      '[!!str 1, !!int "2", !own 3, ! 4, !!float 5, !!null "", !!binary aGk=, !!set {a}]',
      'a: [\n  1,\n2\n]\n  b: {\n  "c": [\n  ]\n  }\n  d: 1',
      'a: \'x\n\n  y\n\n\'\n  b: "x\\\ny"',
      'a: "x"#note\n  b: [1]#note\n  c: |#note\n    x',
      'a: >-\n    x\n     y\n\n    z\n  b: |+2\n     x\n\n  c: x\n    y',
      '"\\x41\\u00e9\\U0001F600\\e\\0\\N\\_"',
      '? a\n  : b',
      '[2001:db8::, a:, b :, [c:], {d: e:}, {f:, g: 1}, {h:}, {i: }, {"j":}, k: ]',
    ]);
  });

  test('kubectl reads back what was written', () => {
    const long = 'x'.repeat(2000);
    const value = [
      ...fc.sample(awkwardText, 3000),
      ...fc.sample(jsonValue, 500),
      ...scalars,
      ...words,
      { [long]: long },
    ];
    const read = readByKubectl(stringifyYaml([{ ...head, value }]));
    expect(read.map(canonicalJson)).toEqual(value.map(canonicalJson));
  });
});

describe('quantities', () => {
  /** An autoscaler's status takes any quantity, with no rounding and no bounds. */
  async function stored(quantities: string[]) {
    const currentMetrics = quantities.map((value) => ({
      type: 'External',
      external: { metric: { name: 'a' }, current: { value } },
    }));
    const patch = { status: { currentMetrics } };
    const { status } = await cluster.client.patch(HorizontalPodAutoscaler, 'a', patch, {
      subresource: 'status',
    });
    return status!.currentMetrics!.map(({ external }) => external!.current.value);
  }

  beforeAll(async () => {
    const spec = {
      maxReplicas: 1,
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'a' },
    };
    await cluster.client.create(HorizontalPodAutoscaler, { metadata: { name: 'a' }, spec });
  });

  test('are formatted as the server stores them', async () => {
    const given = [
      ...fc.sample(quantity, 4000),
      ' 1Gi ',
      '1.500',
      '+1',
      '0.9765625Ki',
      '1.953125Ki',
      '8Ei',
    ];
    const named = (texts) => texts.map((text, at) => `${given[at]} => ${text}`);
    expect(named(given.map(formatQuantity))).toEqual(named(await stored(given)));
  });

  test('are refused where the server refuses them', async () => {
    for (const tail of fc.sample(soupOf('1.+-eEiKkMmB '.split(''), 3), 150)) {
      const accepted = await stored([`1${tail}`]).then(Boolean, (error) => {
        if (error instanceof ApiError) return false;
        throw error;
      });
      expect(isQuantity(`1${tail}`), `1${tail}`).toBe(accepted);
    }
  });
});

describe('selectors', () => {
  const namespace = 'kube-node-lease';

  /** The names that the server selects. */
  const askServer = (plural: string, query: Record<string, string>) =>
    cluster.client
      .request<{ items: ConfigMap[] }>(`/api/v1/namespaces/${namespace}/${plural}`, { query })
      .then(
        ({ items }) => items.map(({ metadata }) => metadata.name),
        (error) =>
          error instanceof ApiError && error.code === 400 ? 'refused' : Promise.reject(error),
      );

  async function expectAgreement(
    texts: string[],
    kind,
    parameter: string,
    { parse, meets, write },
  ) {
    const objects = await cluster.client.list(kind, { namespace });
    let accepted = 0;
    for (const text of new Set(texts)) {
      const expected = await askServer(kind.plural, { [parameter]: text });
      if (expected === 'refused') {
        expect.soft(() => parse(text), text).toThrow(KubeloopError);
        continue;
      }
      accepted++;
      expect(() => parse(text), text).not.toThrow();
      const names = objects
        .filter((object) => meets(parse(text), object))
        .map(({ metadata }) => metadata.name);
      expect.soft(names, text).toEqual(expected);
      expect(await askServer(kind.plural, { [parameter]: write(parse(text)) }), text).toEqual(
        expected,
      );
    }
    expect(accepted).toBeGreaterThan(20);
  }

  test('on labels select and refuse what the server does', async () => {
    const huge = '9223372036854775808';
    const labelSets = [
      {},
      { in: 'in' },
      { a: '1', 'x.io/b': 'x' },
      ...['', '02', 'x', 'in', huge].map((a) => ({ a })),
    ];
    for (const [at, labels] of labelSets.entries()) {
      await cluster.client.create(ConfigMap, {
        metadata: { namespace, name: `c${at}`, labels: labels as never },
      });
    }
    const value = fc.constantFrom('', '1', '2', 'x', 'in', '-1', huge);
    const space = fc.constantFrom('', ' ', ' ', '\t');
    const rest = fc.oneof(
      fc.constant(['']),
      fc.tuple(fc.constantFrom('=', '==', '!=', '>', '<'), space, value),
      fc.tuple(
        fc.constantFrom('in', 'notin'),
        space,
        fc.array(value, { maxLength: 3 }).map((list) => `(${list.join()})`),
      ),
    );
    const term = fc
      .tuple(fc.constantFrom('a', 'a', 'a', '!a', 'x.io/b', 'in'), space, rest)
      .map((parts) => parts.flat().join(''));
    const texts = [
      ...fc
        .sample(fc.array(term, { minLength: 1, maxLength: 2 }), 250)
        .map((terms) => terms.join()),
      ...fc.sample(soupOf(['a', '1', ' in ', ...'!=,()> /\u00a0'.split('')], 5), 150),
    ];
    await expectAgreement(texts, ConfigMap, 'labelSelector', {
      parse: parseLabels,
      meets: (requirements, { metadata }) => meetsLabels(requirements, metadata.labels),
      write: formatLabels,
    });
  });

  test('on fields select and refuse what the server does', async () => {
    for (const [at, type] of ['a', 'a,a', 'a=a', 'a\\', ' a', '!', '='].entries()) {
      await cluster.client.create(Secret, { metadata: { namespace, name: `s${at}` }, type });
    }
    const value = soupOf(['a', 'a', '\\,', '\\=', '\\\\', '\\', '=', '!', ' ', ',type!=a'], 3);
    const term = fc.tuple(fc.constantFrom('type=', 'type==', 'type!=', ',type='), value);
    const texts = [...fc.sample(term, 150).map((parts) => parts.join('')), 'type', 'type=a,', ','];
    await expectAgreement(texts, Secret, 'fieldSelector', {
      parse: parseFields,
      meets: meetsFields,
      write: formatFields,
    });
  });
});

test('the built-in types have every kind, field and value that the server describes', async () => {
  const { kinds, schemas } = await describeServer(cluster);
  const fileOf = (name: string) => new URL(`../../src/api/${name}.ts`, import.meta.url);
  for (const { subresources, ...names } of kinds) {
    const module = await import(
      fileOf(`${names.group.split('.')[0] || 'core'}/${names.version}`).href
    );
    expect(module[names.kind]).toMatchObject({
      ...names,
      subresources: expect.arrayContaining(subresources),
    });
  }
  // The lists and the types that src/objects declares by hand.
  const absent = /(?<!Resource)List$|\.meta\.v1\.(ManagedFieldsEntry|ObjectMeta|OwnerReference)$/;
  for (const [id, { properties, required = [] }] of Object.entries(schemas)) {
    if (!properties || absent.test(id)) continue;
    const [group, version, name] = id.replace('apiserverinternal', 'internal').split('.').slice(-3);
    const source = readFileSync(fileOf(`${group}/${version}`), 'utf8');
    const [body = ''] =
      new RegExp(`^export interface ${name} \\{[^]*?^\\}`, 'm').exec(source) ?? [];
    for (const [field, schema] of Object.entries(properties)) {
      const declared = body
        .split('\n  readonly ')
        .find((it) => it.replaceAll("'", '').split(/\??:/)[0] === field);
      expect(declared, `${id}.${field}`).toBeDefined();
      if (required.includes(field)) expect(declared, id).not.toContain('?:');
      for (const value of schema.enum ?? []) expect(declared, id).toContain(`'${value}'`);
    }
  }
});
