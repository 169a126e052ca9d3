// The generator of src/api, on two small made-up releases, so that it needs neither Go nor a network.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { mergeReleases } from '../../scripts/generate-api/merge.js';
import { readRelease } from '../../scripts/generate-api/read-release.js';
import { renderTables } from '../../scripts/generate-api/render-tables.js';
import { renderModules } from '../../scripts/generate-api/render-types.js';

const field = (type: string, json: string, number: number) =>
  `\tF${number} ${type} \`json:"${json}" protobuf:"bytes,${number},opt"\`\n`;
const colours = (...values: string[]) =>
  `// +enum\ntype Colour string\n\nconst (\n${values.map((it) => `\tC${it} Colour = "${it}"\n`).join('')})\n`;

/** A release in which the kind Toy has these fields. */
function release(fields: string[], more = '', subresources: string[] = []) {
  const root = mkdtempSync(join(tmpdir(), 'kubeloop-release-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const shared = [
    'APIResourceList',
    'DeleteOptions',
    'Status',
    'WatchEvent',
    'PartialObjectMetadata',
  ];
  const resources = ['toys', ...subresources.map((it) => `toys/${it}`)].map((name) => ({
    name,
    kind: 'Toy',
  }));
  const files = {
    'k8s.io/apimachinery/pkg/apis/meta/v1/types.go': shared
      .map((it) => `type ${it} struct{}\n`)
      .join(''),
    'k8s.io/api/play/v1/types.go': `type Toy struct {\n${fields.join('')}}\n${more}`,
    'k8s.io/kubernetes/api/discovery/apis__play__v1.json': JSON.stringify({
      groupVersion: 'play/v1',
      resources,
    }),
  };
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  return readRelease((module) => join(root, module));
}

test('types and tables have what either release has', () => {
  const name = field('string', 'name', 1);
  const api = mergeReleases([
    release(
      [
        name,
        field('int32', 'old', 2),
        field('Colour', 'colour,omitempty', 3),
        field('[]string', 'parts', 4),
      ],
      colours('Red'),
    ),
    release(
      [
        `\t// +optional\n${name}`,
        field('Colour', 'colour,omitempty', 3),
        field('[]string', 'parts,omitempty', 4),
        field('[]byte', 'fresh', 5),
      ],
      colours('Blue'),
      ['status'],
    ),
  ]);
  const types = renderModules(api).get('play/v1');
  expect(types).toContain('"name": string;');
  expect(types).toContain('"old"?: number;');
  expect(types).toContain('"fresh"?: string;');
  expect(types).toContain('"parts"?: readonly (string)[];');
  expect(types).toContain('"colour"?: "Blue" | "Red";');
  expect(types).toContain('"plural":"toys","scope":"Cluster"}, ["status"])');
  expect(renderTables(api)).toContain(
    '"play.v1.Toy":"1 name string, 2 old int, 3 colour? string, 4 parts? []string, 5 fresh bytes"',
  );
});

test.each([
  [field('string', 'b', 1), 'play.v1.Toy has used the number 1 for two fields'],
  [field('int64', 'a', 1), 'play.v1.Toy.a differs on the wire'],
  ['\tA, B string\n', 'has a line that cannot be read: A, B string'],
  [field('Odd', 'b', 2), 'Odd has a JSON form of its own'],
])('a later release with %j is refused', (line, message) => {
  const odd = 'type Odd string\n\nfunc (o Odd) MarshalJSON() ([]byte, error) {}\n';
  expect(() => mergeReleases([release([field('string', 'a', 1)]), release([line], odd)])).toThrow(
    message,
  );
});
