import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { KubeloopError } from 'kubeloop';
import { renderTemplate } from 'kubeloop/workspace-init';
import { parseYaml } from 'kubeloop/yaml';
import { describe, expect, onTestFinished, test, vi } from 'vitest';

const read = (name) =>
  readFileSync(new URL(`../cases/${name}.jsonl`, import.meta.url), 'utf8')
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));

function outcome(template, context) {
  try {
    return { template, output: renderTemplate(template, context) };
  } catch (error) {
    if (!(error instanceof KubeloopError)) throw error;
    return { template, error: true };
  }
}

test.each(read('go-template'))('$name', ({ template, context, output, error }) => {
  expect(outcome(template, context)).toEqual({ template, output, error });
});

test('agrees with Go on generated templates', () => {
  const [{ context }, ...cases] = read('go-template-generated');
  expect(cases.length).toBeGreaterThan(1000);
  for (const recorded of cases) expect(outcome(recorded.template, context)).toEqual(recorded);
});

test.each([
  ['{{ regexReplaceAll "(a)" "a" "[$1é] [${1}é]" }}', '[] [aé]'],
  ['{{ $l := splitList "," "b,a" }}{{ $_ := sortAlpha $l }}{{ $l }}', '[a b]'],
  ['{{ $l := list "b" "a" }}{{ $_ := sortAlpha $l }}{{ $l }}', '[b a]'],
  ['{{ fromJson "[1e999]" }}', '<no value>'],
  ['{{ set .missing "a" 1 }}', undefined],
  ['{{ unset .missing "a" | toJson }} {{ merge .missing (dict "a" 1) | toJson }}', 'null {"a":1}'],
  ['{{ $d := dict }}{{ $_ := merge (dict "x" $d) (dict "x" (dict "q" 2)) }}{{ $d }}', 'map[q:2]'],
  ['{{ ((semver "1.2").SetPrerelease "a").SetMetadata "b.01" }}', '1.2.0-a+b.01'],
  ['{{ (semver "1.2").SetPrerelease "a b" }}', undefined],
])('as in Go, %s gives %s', (template, output) => {
  expect(outcome(template, {}).output).toBe(output);
});

test.each([
  ['a\n\n{{ .x', 'line 3: an action is not closed'],
  ['a\n{{ if 1 }}\nb', 'line 2: {{ if }} has no {{ end }}'],
  ['\n{{ end }}', 'line 2: {{ end }} belongs to no block'],
  ['{{/* a\nb */}}{{ toYaml . }}', 'line 2: function "toYaml" is not defined; use toJson'],
  ['{{ .a.cost-center }}', 'for a key with a dash, write index'],
  [
    '{{ define "a" }}\n{{ div 1 0 }}{{ end }}\n\n{{ template "a" }}',
    'line 2: div: division by zero',
  ],
  ['{{ 1\n| upper }}', 'line 2: argument 1 of upper must be of type string, not int'],
  ['{{ trunc (sub 3 1) "abc" }}', 'must be of type int, not int64; convert it with int'],
  ['{{ fail "no\\ntier" }}', 'line 1: fail: no tier'],
])('the error of %j gives the line and the cause', (template, message) => {
  expect(() => renderTemplate(template, {})).toThrow(message);
});

test('an error quotes no value', () => {
  for (const action of [
    '"hunter2"x',
    'mustFromJson "hunter2"',
    'semver "hunter2"',
    'until "hunter2"',
  ]) {
    expect(() => renderTemplate(`{{ ${action} }}`, {})).toThrow(/^template, line 1: (?!.*hunter2)/);
  }
});

test('a strict context refuses unknown fields', () => {
  const render = (text) =>
    renderTemplate(text, { A: 'a', B: 'b' }, { strict: true, name: 'x.yaml' });
  expect(render('{{ . }} {{ .B }}')).toBe('{a b} b');
  expect(() => render('{{ .C }}')).toThrow(
    'x.yaml, line 1: there is no field .C; there are .A, .B',
  );
});

test('64-bit integers survive', () => {
  expect(renderTemplate('{{ add1 .n | toJson }}', { n: 9007199254740993n })).toBe(
    '9007199254740994',
  );
});

describe('isolation', () => {
  test.each(['env "HOME"', 'expandenv "$HOME"', 'getHostByName "localhost"', 'constructor', 'now'])(
    '%s is not a function',
    (call) => expect(() => renderTemplate(`{{ ${call} }}`, {})).toThrow('is not defined'),
  );

  test('prototypes are out of reach', () => {
    expect(renderTemplate('{{ .constructor }}{{ .m.__proto__ }}', { m: {} })).toBe(
      '<no value><no value>',
    );
    expect(() => renderTemplate('{{ .s.length }}', { s: 'a' })).toThrow('cannot read .length');
    const merged = '{{ merge (dict) (fromJson `{"__proto__":{"x":1}}`) | toJson }}';
    expect(renderTemplate(merged, {})).toBe('{"__proto__":{"x":1}}');
    expect({}).not.toHaveProperty('x');
  });

  test('the context is not changed', () => {
    const context = { m: { a: 1 } };
    expect(renderTemplate('{{ set .m "a" 2 }}', context)).toBe('map[a:2]');
    expect(context).toEqual({ m: { a: 1 } });
  });
});

describe('runaways', () => {
  const doubling = '{{ $l := list (repeat 999 "x") }}{{ range 60 }}{{ $l = list $l $l }}{{ end }}';
  const cycle = '{{ $d := dict }}{{ $_ := set $d "d" $d }}';
  test.each([
    ['{{ range 9000000000000 }}{{ end }}', 'steps'],
    ['{{ until 9000000000000 }}', 'steps'],
    ['{{ range 1000 }}{{ repeat 9000 "x" }}{{ end }}', 'the output is larger than 4 MiB'],
    ['{{ repeat 9000000000000 "x" }}', 'larger than 4 MiB'],
    ['{{ printf "%999999999d" 1 }}', 'larger than 4 MiB'],
    ['{{ repeat 9000 "\\n" | indent 900000 }}', 'larger than 4 MiB'],
    ['{{ $s := "x" }}{{ range 99 }}{{ $s = cat $s $s }}{{ end }}', 'larger than 4 MiB'],
    ['{{ $l := list 1 }}{{ range 99 }}{{ $l = concat $l $l }}{{ end }}', 'steps'],
    ['{{ until 100000 | uniq }}', 'steps'],
    [
      '{{ $l := list (repeat 1000000 "a") }}{{ range 99999 }}{{ printf "%.0s" $l }}{{ end }}',
      'steps',
    ],
    ['{{ $a := repeat 100000 "a" }}{{ contains (print $a "b" $a) (repeat 40 $a) }}', 'steps'],
    [`${doubling}{{ $l }}`, 'larger than 4 MiB'],
    [`${doubling}{{ deepCopy $l }}`, 'steps'],
    [`${cycle}{{ toJson $d }}`, 'contains itself'],
    [`${cycle}{{ merge $d $d }}`, 'contains itself'],
    [
      '{{ define "a" }}{{ range 1 }}{{ template "a" }}{{ end }}{{ end }}{{ template "a" }}',
      'recursion',
    ],
    [`{{ ${'('.repeat(5000)} }}`, 'nested more than 500 deep'],
    ['{{ 1 }}'.repeat(90_000), 'more than 250000 tokens'],
    ['{{ print "[" (repeat 300000 "{},") "1]" | fromJson | len }}', 'steps'],
    ['{{ if 1 }}'.repeat(5000), 'nested more than 500 deep'],
  ])('number %# is stopped', (template, message) => {
    expect(() => renderTemplate(template, {})).toThrow(message);
  });

  test('work that no step counts is stopped by its processor time', () => {
    const usage = vi.spyOn(process, 'cpuUsage').mockReturnValue({ user: 3e6, system: 0 });
    let now = 0;
    const clock = vi.spyOn(performance, 'now').mockImplementation(() => (now += 100));
    onTestFinished(() => [usage, clock].forEach((spy) => spy.mockRestore()));
    const unencodable = '{{ range 99 }}{{ toJson (list (until 9) (float64 "NaN")) }}{{ end }}';
    expect(() => renderTemplate(unencodable, {})).toThrow('seconds of processor time');
  });

  test('a regular expression does not backtrack', () => {
    expect(renderTemplate('{{ regexMatch "^(a+)+$" .s }}', { s: `${'a'.repeat(5000)}!` })).toBe(
      'false',
    );
  });
});

test('any text renders or gives an error with a line', () => {
  const pieces =
    '{{ }} {{- -}} if range else end define "a" $x := . .a ( ) | , 1 nil len /* */ \n ` \' é'.split(
      ' ',
    );
  const text = fc
    .array(fc.constantFrom(' ', ...pieces), { maxLength: 20 })
    .map((all) => all.join(''));
  fc.assert(
    fc.property(text, (template) => {
      const attempt = () => void renderTemplate(template, { a: [1] });
      if (outcome(template, { a: [1] }).error) expect(attempt).toThrow(/^template, line \d+: /);
    }),
    { numRuns: 2000 },
  );
});

test('quote keeps any text a single YAML string', () => {
  const hostile = fc.constantFrom(
    '\n---\n',
    '"',
    '\\',
    '\u0085',
    '\u2028',
    '\ufeff',
    '\0',
    '\x7f',
    '#',
    ': ',
  );
  const text = fc.string({ unit: fc.oneof(hostile, fc.string({ unit: 'binary', maxLength: 2 })) });
  fc.assert(
    fc.property(text, (value) => {
      expect(parseYaml(renderTemplate('a: {{ .value | quote }}', { value }))).toEqual([
        { a: value },
      ]);
    }),
  );
});
