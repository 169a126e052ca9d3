// Input at the limits. Each entry makes its input, and gives the work to measure.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createClient, KubeloopError, matchesLabels, parseDuration, parseQuantity } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { readStatusRules } from 'kubeloop/status';
import { startFakeCluster } from 'kubeloop/testing';
import { renderTemplate } from 'kubeloop/workspace-init';
import { parseYaml } from 'kubeloop/yaml';

const MiB = 2 ** 20;
const cleanups = [];
const given = (use) => (make, cause) => async () => {
  const input = await make();
  return { work: () => use(input), cause };
};
const yaml = given(parseYaml);
const template = given((text) => renderTemplate(text, {}));
const kubeconfig = given((path) => createClient({ kubeconfig: path }).request('/'));
const each = (count, make) => Array.from({ length: count }, (_, n) => make(n)).join('');
const nested = (levels) => '['.repeat(levels) + ']'.repeat(levels);
const pod = (n) =>
  `- apiVersion: v1\n  kind: Pod\n  metadata:\n    name: "pod-${n}"\n  spec:\n    containers:\n    - name: main\n      image: registry.example.com/app:1.2.3\n`;

function fileOf(content) {
  const folder = mkdtempSync(join(tmpdir(), 'kubeloop-limits-'));
  cleanups.push(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, 'config'), content);
  return join(folder, 'config');
}

/** The address of a server whose replies are too large. */
let flood;
const flooded = () => createClient({ connection: { server: flood } });

const inMemory = (data, cause) =>
  given((client) => client.create(ConfigMap, { metadata: { name: 'a' }, data }))(async () => {
    const cluster = await startFakeCluster();
    cleanups.push(() => cluster.stop());
    return cluster.client;
  }, cause);

export const refused = {
  'YAML, size': yaml(() => Buffer.alloc(33 * MiB, ' '), /larger than 32 MiB/),
  'YAML, lines': yaml(() => '\r'.repeat(30 * MiB), /2000000 lines/),
  'YAML, values': yaml(() => '- [{}, {}, {}]\n'.repeat(1.9e6), /1000000 values/),
  'JSON, values': yaml(() => `{"a":[${'{},'.repeat(1e7)}1]}`, /1000000 values/),
  'YAML, tokens': yaml(() => `a: [${'1,'.repeat(500_000)}]`, /300000 tokens/),
  'YAML, one value': yaml(() => `a: "${'x'.repeat(30 * MiB)}"`, /longer than 2 MiB/),
  'YAML, depth': yaml(() => nested(400_000), /200 levels/),
  'YAML, aliases': yaml(
    () => `- &a0 x\n${each(40, (n) => `- &a${n + 1} [*a${n}, *a${n}]\n`)}`,
    /aliases expand/,
  ),
  'kubeconfig, size': kubeconfig(() => fileOf(Buffer.alloc(33 * MiB, ' ')), /larger than 32 MiB/),
  'kubeconfig, values': kubeconfig(() => fileOf(`{"a":[${'{},'.repeat(1e7)}1]}`), /1000000 values/),
  'exec plugin, output': given((client) => client.request('/'))(() => {
    const args = ['-e', 'process.stdout.write("x".repeat(2 ** 21))'];
    const apiVersion = 'client.authentication.k8s.io/v1beta1';
    const credentials = { exec: { apiVersion, command: process.execPath, args } };
    return createClient({ connection: { server: 'https://127.0.0.1:1', credentials } });
  }, /1 MiB/),
  reply: given((client) => client.request('/'))(flooded, /over 500 MiB/),
  'watch event': given((client) => client.watch(ConfigMap, { resourceVersion: '1' }).next())(
    flooded,
    /64 MiB/,
  ),
  'label selector': given((text) => matchesLabels(text, {}))(() => 'a'.repeat(30 * MiB), /1 MiB/),
  'field selector': given((fields) => flooded().list(ConfigMap, { fields }))(
    () => `a=${'b'.repeat(30 * MiB)}`,
    /1 MiB/,
  ),
  quantity: given(parseQuantity)(() => '1'.repeat(30 * MiB), /1000 characters/),
  duration: given(parseDuration)(() => '1s'.repeat(15 * MiB), /1000 characters/),
  'status rule': given((field) =>
    readStatusRules([{ rules: [{ group: '', kind: 'A', current: [{ field, exists: true }] }] }]),
  )(() => 'a.'.repeat(15 * MiB), /1000 characters/),
  'template, size': template(() => 'x'.repeat(5 * MiB), /larger than 4 MiB/),
  'template, output': template(() => '{{range 1000}}{{repeat 9000 "x"}}{{end}}', /4 MiB/),
  'template, tokens': template(() => '{{.}}'.repeat(800_000), /250000 tokens/),
  'template, steps': template(() => '{{range 1000000000}}{{end}}', /1000000 steps/),
  'template, depth': template(() => `{{${'('.repeat(200_000)}}}`, /500 deep/),
  'template, depth of a value': template(() => `{{fromJson "${nested(9000)}"}}`, /100 deep/),
  'template, expression': template(() => `{{regexMatch "${'a'.repeat(MiB)}" ""}}`, /10000 bytes/),
  'in-memory cluster, size': inMemory({ a: 'x'.repeat(4 * MiB) }, /too large/i),
  'in-memory cluster, depth': inMemory({ a: JSON.parse(nested(300)) }, /200/),
};

export const accepted = {
  'YAML, 3 documents of 297,000 tokens': yaml(() =>
    `---\na: [${'{},'.repeat(99_000)}]\n`.repeat(3),
  ),
  'YAML, a List of 90,000 Pods': yaml(() => `kind: List\nitems:\n${each(90_000, pod)}`),
  'YAML, 490,000 different keys': yaml(() => each(490_000, (n) => `- k${n}: v${n}\n`)),
  'YAML, 30 MiB in quotes': yaml(() => each(15, (n) => `k${n}: "${'x'.repeat(2 * MiB - 2)}"\n`)),
  'JSON, 980,000 values': yaml(() => `{"a":[${each(490_000, (n) => `{"k${n}":1},`)}1]}`),
  'JSON, 990,000 64-bit integers': yaml(() => `{"a":[${'9007199254740993,'.repeat(990_000)}1]}`),
  'template, 249,000 tokens': template(() => '{{1}}'.repeat(83_000)),
  'template, 150,000 mappings from JSON': template(
    () => `{{fromJson "[${'{},'.repeat(150_000)}1]" | len}}`,
  ),
};

/** Milliseconds of CPU. It throws unless the input was refused for its cause, or has none and was accepted. */
export async function measure(name, server) {
  flood = server;
  const { work, cause } = await (refused[name] ?? accepted[name])();
  const before = process.cpuUsage();
  let failure;
  try {
    await work();
  } catch (error) {
    failure = error;
  }
  const { user, system } = process.cpuUsage(before);
  for (const cleanup of cleanups) await cleanup();
  if (cause) {
    assert.ok(failure instanceof KubeloopError, failure ?? `${name} was accepted`);
    assert.match(failure.message, cause);
    assert.ok(failure.message.length < 1000, `${name}: the error is long`);
  } else assert.ifError(failure);
  return (user + system) / 1000;
}
