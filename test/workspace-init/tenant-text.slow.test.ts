// A tenant's text stays text. `kubeloop render` and both controllers get their objects from `previewPlan`'s steps.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { renderTemplate } from 'kubeloop/workspace-init';
import { parseObjects, parseYaml } from 'kubeloop/yaml';
import { describe, expect, test } from 'vitest';
import { namespaceTenant, previewPlan } from '../../src/operators/workspace-init/tools.js';
import { KubeloopError } from '../../src/support/errors.js';

const head =
  '{{ $x := get .Annotations "x" }}apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\n';
const helpers = `{{ define "same" }}{{ . }}{{ end }}{{ define "pair" }}k: {{ . }}
fixed: 1{{ end }}`;

function objects(template: string, x: string, labels = {}) {
  const tenant = namespaceTenant({ name: 'acme', labels, annotations: { x } });
  return previewPlan([['t', helpers + template]], tenant).steps.map((it) => it.manifest);
}
const specOf = (body: string, x = '', labels = {}) => objects(head + body, x, labels)[0].spec;

/** Gives `undefined` if the tenant fails. */
function attempt(template: string, x: string) {
  try {
    return objects(template, x);
  } catch (error) {
    if (!(error instanceof KubeloopError)) throw error;
    return undefined;
  }
}

const binding =
  '\n---\napiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRoleBinding\nmetadata: {name: x}\n';
const pieces = [
  binding,
  '\n',
  '\n  ',
  '\n    ',
  '\r',
  '\u0085',
  '\u2028',
  '\ufeff',
  '\0',
  '\t',
  'é',
  '😀',
]
  .concat('" \' \\ \\n \\" # , [ ] { } | > &a *a !!map <<: ... --- ? %s %c null ~ 7 a'.split(' '))
  .concat(
    ' ',
    ': ',
    '- ',
    ' #',
    '\nevil: 1\n',
    '\n  evil: 1\n',
    '", "evil": "',
    "', evil: '",
    ', evil: ',
  );
const hostile = fc
  .array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 6 })
  .map((all) => all.join(''));

/** Each takes a string and gives one. `X` stands for its argument. */
const functions = [
  ...`upper lower title untitle trim nospace quote squote toString toJson toRawJson toPrettyJson toYaml b64enc
    b64dec b32dec html js urlquery base dir clean snakecase camelcase initials regexQuoteMeta print cat`
    .split(/\s+/)
    .map((name) => `${name} X`),
  'b64dec (b64enc X)',
  'indent 2 X',
  'indent 0 X',
  'trunc 5 X',
  'substr 1 9 X',
  'repeat 2 X',
  'trimAll "a" X',
  'trimSuffix "a" X',
  'replace "a" "\\nevil: " X',
  'replace "" "," X',
  'replace "N" X "aNa"',
  'regexReplaceAll "a" X "\\n- "',
  'regexReplaceAll "b" "aba" X',
  'printf "%s-b" X',
  'printf "%q" X',
  'printf "%#q" X',
  'printf "%9.7v" X',
  'printf "%d" X',
  'printf X "a"',
  'printf "%c" (index X 0)',
  'printf "%c" (int (float64 (index X 0)))',
  'printf "a%*s" (len X) "b"',
  'default "d" X',
  'required "no" X',
  'include "same" X',
  'toString (get (fromYaml (include "pair" X)) "k")',
  'toString (fromYaml (toYaml (dict "k" X))).k',
  'toString (first (keys (fromYaml X)))',
  'toString (fromJson (toJson X))',
  'toString (fromJson X)',
  'toString (first (fromYamlArray (printf "- %s" X)))',
  'first (keys (dict X 1))',
  'first (keys (deepCopy (merge (dict) (set (dict) X 1))))',
  'first (sortAlpha (uniq (list X X)))',
  'join "-" (splitList "a" X)',
  'first (regexSplit "a" X -1)',
  '(split "a" X)._0',
  '((semver "1.0.0").SetPrerelease X).Prerelease',
];
const chain = fc
  .array(fc.constantFrom(...functions), { maxLength: 3 })
  .map((all) => all.reduce((inner, it) => `(${it.replaceAll('X', () => inner)})`, '$x'));

/** `@` stands for the action. In each, `spec` holds the scalars `a` and `z`, or a list of those. */
const positions = [
  'spec:\n  a: @\n  z: end',
  'spec:\n  a: pre-@-post\n  z: end',
  'spec:\n  a: "@"\n  z: end',
  "spec:\n  a: '@'\n  z: end",
  'spec: {a: @, z: end}',
  'spec: [@, end]',
  'spec:\n- @\n- end',
  'spec:\n  a: |\n    @\n  z: end',
  'spec:\n  a: >-\n    text\n    @\n  z: end',
  'spec:\n  a: b # @\n  z: end',
  'spec:\n  k@: b\n  z: end',
  'spec:\n  "k@": b\n  z: end',
];

const isScalar = (value) => value !== null && typeof value !== 'object';

/** The empty text, and those that some function makes empty, are drawn as often as one in five. */
const anyText = fc.oneof(
  { arbitrary: hostile, weight: 4 },
  { arbitrary: fc.constantFrom('', '', ' ', 'a'), weight: 1 },
);

test('through any functions and in any position, it stays in one scalar or fails', () => {
  let rendered = 0;
  const check = (call, position, x) => {
    const made = attempt(head + position.replace('@', () => `{{ ${call} }}`), x);
    if (!made) return;
    rendered++;
    const [{ spec, ...rest }] = made;
    const values = Object.values(spec);
    assert.deepEqual(
      [made.length, rest, values.length, values.at(-1), isScalar(values[0])],
      [
        1,
        { apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'w' } },
        2,
        'end',
        true,
      ],
      JSON.stringify({ call, position, x, made }),
    );
  };
  // Each function meets each position once, and chains of them are drawn.
  const pairs = functions.flatMap((call) => positions.map((position) => [call, position]));
  fc.sample(anyText, pairs.length).forEach((x, at) =>
    check(`(${pairs[at][0].replaceAll('X', '$x')})`, pairs[at][1], x),
  );
  fc.assert(fc.property(chain, fc.constantFrom(...positions), anyText, check), { numRuns: 700 });
  expect(rendered).toBeGreaterThan(900);
});

test.each(['', ' ', 'a'])('no function turns %j into an empty list', (x) => {
  for (const call of functions) {
    const made = attempt(`${head}spec: [{{ ${call.replaceAll('X', '$x')} }}]`, x);
    if (made) expect(made[0].spec, call).toHaveLength(1);
  }
});

test.each([
  '[{{ $x }}]',
  '\n- {{ $x }}',
  '[{{ get .Labels "none" }}]',
  '[{{ .Labels.none | quote }}]',
  '[{{ .Labels.none | default "" }}]',
  '[{{ dig "none" "" .Labels }}]',
  '{{ printf "[%s]" $x | nindent 2 }}',
  '{{ printf "[%s]" $x | fromYamlArray | toJson }}',
  '{{ printf "[%s]" .Namespace | replace "acme" "" }}',
  '{{ list $x }}',
  '[\n  {{ $x }}\n  ]',
])('an empty item fails in %j', (list) => {
  expect(() => specOf(`spec: ${list}`)).toThrow("the tenant's text is empty");
});

test("a width may be a float of the author's, and not of the tenant's", () => {
  const indented = (float) => `spec:{{ "a: 1" | nindent (int ${float}) }}`;
  const mixed = '(printf "{ours: 2, theirs: %s}" $x | fromYaml)';
  for (const float of ['2.0', '(divf 4 2)', '(fromJson "2")', `${mixed}.ours`])
    expect(specOf(indented(float), '2'), float).toEqual({ a: 1 });
  for (const float of ['(float64 $x)', '(addf 0 (fromJson $x))', `${mixed}.theirs`])
    expect(() => specOf(indented(float), '2'), float).toThrow('YAML');
});

test.each([
  'print $f',
  'toJson (list $f)',
  'printf "%.2f %T" $f $f',
  'kindOf $f',
  'default 7 $f',

  'has 0.0 (list $f)',
  'lt $f 1.0',
  'round $f 0 $f',
  'slice (list 1 2 3) $f',
  'uniq (list $f $f)',
  'len $e',
  'empty $e',
  'default "d" $e',
  'index (print $e "ab") 1',
  'compact (list $e)',

  'cat $e "a" $e | trim',
  'print "a-" $e | trimSuffix "-"',
  'print $e "a" $e "b" | trimPrefix "ab"',
  'print $e "a" $e "b" $e | replace "ab" "c"',
  'print $e "a" | replace "" "-"',
  'toJson $e',
])("a tenant's float or empty text gives Go's result in %s", (call) => {
  const body = `{{ $f := float64 $x }}{{ $e := get .Annotations "e" }}spec: a{{ ${call} | toString | b64enc }}`;
  for (const x of ['0', '1.5'])
    expect(objects(head + body, x)).toEqual(
      parseObjects(renderTemplate(head + body, { Annotations: { x } })),
    );
});

test('the marks change no result of a function', () => {
  fc.assert(
    fc.property(chain, anyText, (call, x) => {
      fc.pre(!/Yaml|include|required/.test(call));
      const body = `spec: a{{ ${call} | b64enc }}`;
      const made = attempt(head + body, x);
      if (!made) return;
      expect(made).toEqual(parseObjects(renderTemplate(head + body, { Annotations: { x } })));
    }),
    { numRuns: 500 },
  );
});

test.each([
  'spec: a{{ $x }}',
  'spec: "a{{ $x }}"',
  "spec: 'a{{ $x }}'",
  'spec: {{ print "a" $x | quote }}',
  'spec: {{ printf "a%s" $x | toJson }}',
  'spec: {{ printf "a%s" $x | toYaml }}',
  'spec: |-\n  a{{ $x }}',
  'spec: {{ (fromYaml (include "pair" (print "a" $x))).k | quote }}',
])('it arrives unchanged in %j', (body) => {
  fc.assert(
    fc.property(hostile, (x) => {
      expect(specOf(body, x)).toBe(`a${x}`);
    }),
  );
});

test.each([
  ['spec:\n{{- toYaml $d | nindent 2 }}', (spec) => spec],
  ['spec: {{ toJson $d }}', (spec) => spec],
  ['spec: {{ toPrettyJson $d | indent 2 }}', (spec) => spec],
  ['spec: |\n{{ toYaml $d | indent 2 }}', (spec) => parseYaml(spec)[0]],
  ['spec: |\n  {{ toJson $d }}', (spec) => JSON.parse(spec)],
  ['spec: {{ toJson $d | quote }}', (spec) => JSON.parse(spec)],
])('structure that the template asks for works in %j', (body, read) => {
  const data = '{{ $d := dict "list" (list $x (dict "n" 1 (print "k" $x) $x)) }}';
  fc.assert(
    fc.property(hostile, (x) => {
      expect(read(specOf(data + body, x))).toEqual({ list: [x, { n: 1, [`k${x}`]: x }] });
    }),
  );
});

test.each([
  ['spec:{{ range splitList "," $x }}\n- {{ . }}{{ end }}', 'a: b,[c]', ['a: b', '[c]']],
  ['spec: {{ fromYaml $x | toJson }}', 'a: [1, "b"]', { a: [1, 'b'] }],
  ['spec:{{ b64dec $x | fromYaml | toYaml | nindent 2 }}', btoa('a: {b: c}'), { a: { b: 'c' } }],
  ['spec:{{ include "pair" $x | trim | nindent 2 }}', 'a\nb: c', { k: 'a\nb: c', fixed: 1 }],
  ['spec: {{ printf `{"k": "%s"}` $x | fromJson | toJson }}', '", "b": "', { k: '", "b": "' }],
  ['spec: {{ $x | quote | upper }}', 'a"b', 'A"B'],
  ['spec: |\n{{ indent 2 $x }}\n', 'a\n b\n', 'a\n b\n'],
  ['spec: |\n  k: |\n{{ indent 4 $x }}\n  z: 1\n', 'a\nb', 'k: |\n  a\n  b\nz: 1\n'],
  ['spec: [{{ $x }}, "{{ $x }}", {{ $x }}Gi]', '3', [3, '3', '3Gi']],
  ['spec: [{{ $x }}, {labels: {a: {{ $x }}}}]', 'no', [false, { labels: { a: 'no' } }]],
  ['spec: {{ $x }}', 'null', 'null'],
  ['spec:\n  a: 1{{ index (dict "gold" "b: 2") $x | default "" | nindent 2 }}', 'tin', { a: 1 }],
  ['spec: # why\n  # and how\n  {{ $x }}', '', ''],
  ['spec:\n  team: {{ $x }}\n  z: {{ .Labels.none | quote }}', '', { team: '', z: '' }],
  ['spec: { {{ $x }}: 1, b: ["{{ $x }}"]}', '', { '': 1, b: [''] }],
  ['spec:{{ include "pair" $x | trim | nindent 2 }}', '', { k: '', fixed: 1 }],
  ['spec: |\n  a\n  {{ $x }}\n', '', 'a\n'],
  ['spec: |\n{{ indent 2 $x }}\n', '', ''],
  ['spec:\n  a: 1\n  {{ get (dict "gold" "b: 2") $x }}', 'tin', { a: 1 }],
  ['spec: {{ printf "- %s" $x | fromYamlArray | toJson }}', 'a\n- b', ['a\n- b']],
  ['spec: {{ fromYamlArray $x | first }}', '- [[]]', '[[]]'],
  ['spec: {{ (fromJson $x).k }}', '{"k": [["a"]]}', '[[a]]'],
  ['spec: {{ (fromYaml $x | deepCopy).k | print }}', 'k: [[]]', '[[]]'],
  ['spec: {{ list $x }}', 'a, b', ['a, b']],
  ['spec: { {{ $x }}: theirs, team: ours}', 'team', { team: 'ours' }],
  ['spec: {{ fromYamlArray $x | toJson }}', '- a\n- b: c', ['a', { b: 'c' }]],
])('%j with %j', (body, x, spec) => {
  expect(specOf(body, x)).toEqual(spec);
});

test.each([
  [
    '{apiVersion: v1, kind: {{ .Annotations.x }}, metadata: {name: a}}',
    'Secret',
    'cannot be a kind',
  ],
  ['{apiVersion: v1, kind: "{{ .Annotations.x }}List", items: [{}]}', 'Pod', 'cannot be a kind'],
  ['{{ .Annotations.x }}', binding, 'the document is text'],
  ['{{ fromYaml .Annotations.x | toYaml }}', binding, 'has no kind'],
  [`${head}{{ $x }}\n${head}`, '---', 'not valid YAML'],
  [`${head}{{ (semver $x).Prerelease }}\n${head}`, '1.0.0----', 'not valid YAML'],
  [`${head}{{ $x }}: 1`, 'rules', 'cannot name a field of a Widget'],
  [`${head}spec: {safe: true, {{ $x }}: false}`, 'safe', 'repeats the key "safe" in spec'],
  [`${head}spec: {{ include "pair" $x | b64enc | b64dec | fromYaml }}`, 'a\nb: c', 'is mixed'],
  [`${head}spec: {{ fromYaml $x }}`, 'a: [', 'fromYaml: the text, line 1: not valid YAML'],
  [`${head}spec: {{ required "give an owner" $x }}`, '', 'line 5: required: give an owner'],
  [`${head}spec: {{ quote $x | trimSuffix "a\\"" }}`, 'a', "part of the template's own text"],
  [`${head}spec:{{ print "k: " $x | trim | nindent 2 }}`, ' ', 'is blank'],
  [`${head}spec: {{ tpl $x . }}`, '', 'never run as a template'],
  ['{{ define "r" }}{{ include "r" . }}{{ end }}{{ include "r" . }}', '', 'endless recursion'],
])('%j with %j fails with the cause', (template, x, cause) => {
  expect(() => objects(template, x)).toThrow(cause);
});

describe('toYaml', () => {
  test('writes as Helm does', () => {
    const data =
      '{"b":[1,{"c":[],"d":["x"]}],"a":{"e":{},"n":null},"s":["yes","1","a: b","l\\nm\\n",""]}';
    expect(specOf(`spec: |-\n{{ fromJson \`${data}\` | toYaml | indent 2 }}`)).toBe(`a:
  e: {}
  "n": null
b:
- 1
- c: []
  d:
  - x
s:
- "yes"
- "1"
- 'a: b'
- |
  l
  m
- ""`);
  });

  test("gives back any of the author's data", () => {
    const text = fc.oneof(hostile, fc.string());
    const data = fc.dictionary(text, fc.oneof(text, fc.integer(), fc.array(text)), {
      noNullPrototype: true,
    });
    fc.assert(
      fc.property(data, (value) => {
        const literal = JSON.stringify(Buffer.from(JSON.stringify(value)).toString('base64'));
        const body = `spec:{{ b64dec ${literal} | fromJson | toYaml | nindent 2 }}\n`;
        expect(specOf(body)).toEqual(value);
      }),
      { numRuns: 100 },
    );
  });
});
