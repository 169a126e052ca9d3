import fc from 'fast-check';
import { parseObjects, parseYaml, stringifyYaml } from 'kubeloop/yaml';
import { describe, expect, test } from 'vitest';
import { canonicalJson, stringifyJson } from '../../src/objects/json.js';
import { KubeloopError } from '../../src/support/errors.js';
import { awkwardText, jsonRecord } from './arbitraries.js';

const failureOf = (input: string | Uint8Array, parse: typeof parseYaml = parseYaml): string => {
  try {
    parse(input, 'f.yaml');
  } catch (error) {
    if (error instanceof KubeloopError) return error.message;
    throw error;
  }
  return 'accepted';
};

test.each([
  ['0644', 420],
  ['0o644', 420],
  ['1_000', 1000],
  ['089', 89],
  ['12e03', 12000],
  ['yes', true],
  ['Off', false],
  ['"yes"', 'yes'],
  ['22:22', '22:22'],
  ['2001-12-14', '2001-12-14'],
  ['e3', 'e3'],
  ['[2001:db8::, a:]', ['2001:db8::', 'a:']],
  ['!!binary aGk=', 'hi'],
  ['9007199254740991', 9007199254740991],
  ['9007199254740993', 9007199254740993n],
  ['-9223372036854775808', -9223372036854775808n],
])('the scalar %s', (text, value) => {
  expect(parseYaml(`a: ${text}`)).toEqual([{ a: value }]);
});

describe('a file as people save it', () => {
  const text = 'a: |\n  é\n  😀\n---\nb: 1\n';
  const [first, second] = ['{"a":"é\\n😀\\n"}', '{\n\t"b": 1\n}'];
  const utf16 = (content: string) => Buffer.from(content, 'utf16le');
  test.each(
    Object.entries({
      bytes: Buffer.from(text),
      CRLF: text.replaceAll('\n', '\r\n'),
      CR: text.replaceAll('\n', '\r'),
      BOM: `\ufeff${text}`,
      'BOM in each document': `\ufeff${text.replace('b:', '\ufeffb:')}`,
      'UTF-16LE': utf16(`\ufeff${text}`),
      'UTF-16BE': utf16(`\ufeff${text}`).swap16(),
      'bytes with a BOM': Buffer.from(`\ufeff${text}`),
      'empty documents': `# top\n---\n---\n# nothing\n--- # note\n${text}...\n---\nnull\n---`,
      directive: `%YAML 1.1\n---\n${text}`,
      'concatenated JSON': `\ufeff${first}${second}\n`,
      'JSON documents': `${first}\n---\n${second}`,
      'JSON, then YAML': `${first} # note\n---\nb: 1`,
    }),
  )('%s', (_name, input) => {
    expect(parseYaml(input)).toEqual([{ a: 'é\n😀\n' }, { b: 1 }]);
  });

  test('a replacement character that the file itself holds is kept', () => {
    expect(parseYaml(Buffer.from('a: \ufffd'))).toEqual([{ a: '\ufffd' }]);
  });

  test.each(['', ' \n', '# note', '---'])('%j has no documents', (input) => {
    expect(parseYaml(input)).toEqual([]);
  });
});

test('each alias is a copy, and keeps the anchor that it first had', () => {
  const [value] = parseYaml('- &x [1]\n- &y [*x]\n- &x [2]\n- *y\n- *x') as unknown[][];
  expect(value).toEqual([[1], [[1]], [2], [[1]], [2]]);
  expect(value![3]).not.toBe(value![1]);
});

test('__proto__ is an ordinary key', () => {
  const [value] = parseYaml('<<: {__proto__: {x: 1}}');
  expect(JSON.stringify(value)).toBe('{"__proto__":{"x":1}}');
});

describe('errors', () => {
  test.each([
    ['a: 1\nb: hunter2: x', /line 2: .*needs quotes/],
    ['a:\n\tb: hunter2', /line 2: .*tab/],
    ['a: 1\nb: "hunter2', /line 2: .*quote/],
    ['a: "hunter2\\q"', /line 1: .*backslash/],
    ['a: 1\n---\nb: *hunter2', /line 3: an alias has no anchor/],
    ['a: &hunter2 1\n---\nb: *hunter2', /line 3: an alias has no anchor/],
    ['a: &hunter2 [*hunter2]', /line 1: .*contains it/],
    ['a: |hunter2\n  x', /line 1: not valid YAML/],
    ['a: !!int hunter2', /line 1: .*!!int/],
    ['a: !!binary hunter2', /line 1: .*base64/],
    ['a: {{ hunter2 }}', /line 1: .*template/],
    ['a: hunter2\u2028', /line 1: .*line separator/],
    ['```yaml\na: hunter2\n```', /line 1: .*Markdown fence/],
    ['```yaml\n# note\na: hunter2\n```', /Markdown fence/],
    ['a:\u00a0hunter2\nb: 1', /line 1: .*non-breaking/],
    ['a: .inf', /line 1: .*infinity/],
    ['<<: hunter2', /line 1: << takes/],
    ['a: 1\nb: hunter2\0', /line 2: .*control character/],
    ['{"a":1}\n{"a":2}\n{"a":hunter2', /line 3: .*not a JSON object/],
    [Buffer.from('a: 1\nb: hunter2é', 'latin1'), /line 2: .*save the file as UTF-8/],
    [Buffer.from('a: 1\nb: hunter2é').subarray(0, -1), /line 2: .*not valid text/],
    [Buffer.from('\ufeffa: 1\nb: hunter2\ud83d', 'utf16le'), /line 2: .*not valid text/],
    [Buffer.from('\ufeffa: hunter2', 'utf16le').subarray(0, -1), /line 1: .*not valid text/],
    [Buffer.from('a: hunter2é', 'utf16le'), /line 1: .*UTF-16 without a byte order mark/],
    [Buffer.from('a: hunter2', 'utf16le').swap16(), /line 1: .*UTF-16 without a byte order mark/],
  ])('%j', (input, expected) => {
    const message = failureOf(input);
    expect(message).toMatch(expected);
    expect(message).toMatch(/^f\.yaml, [^\n]*$/);
    expect(message).not.toContain('hunter');
  });

  test('any text is read, or refused in one line', () => {
    fc.assert(
      fc.property(awkwardText, (text) => {
        expect(failureOf(text)).toMatch(/^(accepted|f\.yaml, line \d+: .+)$/);
      }),
      { numRuns: 2000 },
    );
  });
});

describe('limits', () => {
  test('size', () => {
    expect(failureOf(Buffer.alloc(32 * 2 ** 20 + 1, ' '))).toMatch(/larger than 32 MiB/);
  });

  test.each([
    (n: number) => '['.repeat(n) + ']'.repeat(n),
    (n: number) => `${'- '.repeat(n)}x`,
    (n: number) => `${'{"a":'.repeat(n)}1${'}'.repeat(n)}`,
  ])('nesting %#', (nest) => {
    expect(failureOf(nest(200))).toBe('accepted');
    expect(failureOf(nest(201))).toMatch(/200 levels/);
    expect(failureOf(nest(100_000))).toMatch(/200 levels/);
  });

  test.each([
    ['more than 2000000 lines', '\r'.repeat(2_000_001)],
    ['more than 1000000 values', '- a\n'.repeat(1_000_001)],
    ['more than 1000000 values', `{"a":[${'{},'.repeat(500_000)}1]}`],
    ['more than 1000000 values', '{}'.repeat(1_000_001)],
    ['more than 300000 tokens', `a: [${'1,'.repeat(150_000)}]`],
    ['more than 300000 tokens', `a: |\n${' x\n'.repeat(300_000)}`],
    ['longer than 2 MiB', `a: "${'x'.repeat(2 * 2 ** 20)}"`],
  ])('%s (%#)', (cause, text) => {
    expect(failureOf(text)).toContain(cause);
  });

  test('a block may be longer than a quoted value', () => {
    const line = 'x'.repeat(3 * 2 ** 20);
    expect(parseYaml(`a: |-\n  ${line}`)[0]).toEqual({ a: line });
  });

  test('the limit of tokens holds for each item of a list, so a List can be large', () => {
    const item = Array(20_000).fill(1);
    const text = `items:\n${`- ${JSON.stringify(item)}\n`.repeat(9)}kind: List`;
    expect(JSON.stringify(parseYaml(text))).toBe(
      JSON.stringify([{ items: Array(9).fill(item), kind: 'List' }]),
    );
  });

  test('a list that is read in parts means the same', () => {
    const filler = Array(600).fill(0);
    const item = fc.constantFrom<[string, unknown]>(
      [`- ${JSON.stringify(filler)}\n`, filler],
      ['- a: 1\n  # inside\n', { a: 1 }],
      ['# before\n-\n', null],
      ['- |+\n  x\n\n', 'x\n\n'],
      ['- - 1\n  - 2\n', [1, 2]],
      ['- !!str 1\n', '1'],
      ['- [&n 1, *n]\n', [1, 1]],
    );
    fc.assert(
      fc.property(fc.array(item, { minLength: 1, maxLength: 12 }), (items) => {
        const list = items.map(([text]) => text).join('');
        const values = items.map(([, value]) => value);
        expect(parseYaml(`a:\n${list}b: &b\n${list}c: *b\n---\n${list}`)).toEqual([
          { a: values, b: values, c: values },
          values,
        ]);
      }),
      { numRuns: 40 },
    );
    expect(failureOf(`${'- 1\n'.repeat(500)}- a: b: c\n${'- 1\n'.repeat(500)}`)).toMatch(
      /line 501/,
    );
  });

  test('a value that nests too deeply, or in itself, is not written', () => {
    const loop: unknown[] = [];
    loop.push(loop);
    expect(() => stringifyYaml([loop])).toThrow('more than 200 levels');
  });

  test('aliases', () => {
    const chain = (length: number, link: (previous: string) => string, first = 'x') =>
      Array.from({ length }, (_, i) => `- &a${i} ${i ? link(`*a${i - 1}`) : first}`).join('\n');
    const tenfold = (alias: string) => `[${Array(10).fill(alias).join(', ')}]`;
    expect(failureOf(chain(5, tenfold))).toBe('accepted');
    expect(failureOf(chain(12, tenfold))).toMatch(/aliases expand/);
    expect(failureOf(chain(5, tenfold, 'x'.repeat(10_000)))).toMatch(/aliases expand/);
    expect(failureOf(chain(300, (alias) => `[${alias}]`))).toMatch(/200 levels/);
    expect(failureOf(chain(300, (alias) => `{<<: ${alias}}`, '{}'))).toMatch(/200 levels/);
  });
});

describe('parseObjects', () => {
  const pod = (name: string) => ({ apiVersion: 'v1', kind: 'Pod', metadata: { name } });

  test('expands lists, and gives the items of a typed one their kind', () => {
    const typed = { apiVersion: 'v1', kind: 'PodList', items: [{ metadata: { name: 'b' } }] };
    const list = { apiVersion: 'v1', kind: 'List', items: [pod('a'), typed] };
    const text = stringifyYaml([list, { kind: 'List', items: null }, pod('c')]);
    expect(parseObjects(text)).toEqual([pod('a'), pod('b'), pod('c')]);
  });

  test('keeps an object whose kind merely ends in List', () => {
    const object = { ...pod('a'), kind: 'AllowList', items: ['x'] };
    expect(parseObjects(JSON.stringify(object))).toEqual([object]);
  });

  test.each([
    ['text', 'line 1: the document is text, not a Kubernetes object'],
    ['- a', 'line 1: the document is a list, not a Kubernetes object'],
    ['---\n\napiVersion: v1', 'line 3: the document has no kind'],
    ['kind: Pod', 'line 1: the document has no apiVersion'],
    ['kind: List\nitems: [{}]', 'line 1: item 1 of the document has no kind'],
    ['kind: List\nitems: 1', 'line 1: the items of the document are not a list'],
    [
      'apiVersion: v1\nkind: Pod\nmetadata: {name: no}',
      'line 1: metadata.name of the document is a boolean; write it as quoted text',
    ],
  ])('refuses %j', (text, message) => {
    expect(failureOf(text, parseObjects)).toBe(`f.yaml, ${message}`);
  });
});

describe('stringifyYaml', () => {
  test('quotes only what needs it, and writes no aliases', () => {
    const shared = { on: '0644', text: 'a\nb\n', absent: undefined };
    const part = '  "on": "0644"\n  text: |\n    a\n    b\n';
    expect(stringifyYaml([{ a: shared, b: shared }, { c: 2n ** 60n }])).toBe(
      `a:\n${part}b:\n${part}---\nc: 1152921504606846976\n`,
    );
  });

  test('one document alone is refused, with the fix', () => {
    expect(() => stringifyYaml({ a: 1 } as never)).toThrow('pass [document]');
  });

  test('documents read back the same, as YAML and as JSON', () => {
    fc.assert(
      fc.property(fc.array(jsonRecord, { maxLength: 3 }), (documents) => {
        const expected = canonicalJson(documents);
        expect(canonicalJson(parseYaml(stringifyYaml(documents)))).toBe(expected);
        const json = documents.map((document) => stringifyJson(document)).join('');
        expect(canonicalJson(parseYaml(json))).toBe(expected);
      }),
      { numRuns: 1000 },
    );
  });
});
