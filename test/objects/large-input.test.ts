import {
  createClient,
  createLogger,
  KubeloopError,
  matchesLabels,
  parseDuration,
  parseQuantity,
  stringifyJson,
} from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { readStatusRules } from 'kubeloop/status';
import { renderTemplate } from 'kubeloop/workspace-init';
import { expect, test } from 'vitest';
import { parseKubeconfig } from '../../src/client/kubeconfig/parse.js';

const long = 'a'.repeat(2 ** 20 + 1);
const nested = '['.repeat(9000) + ']'.repeat(9000);
const kubeconfig = (text) => parseKubeconfig(text, { source: 'config' });
const rule = (fields) =>
  readStatusRules([
    { rules: [{ group: '', kind: 'A', current: [{ condition: 'A' }], ...fields }] },
  ]);
const client = createClient({ connection: { server: 'http://127.0.0.1:1' } });

test.each<[string, () => unknown]>([
  ['longer than 1 MiB', () => matchesLabels(long, {})],
  ['longer than 1 MiB', () => client.list(ConfigMap, { fields: `a=${long}` })],
  ['is not a valid label value', () => matchesLabels({ a: long }, {})],
  ['is not a valid label value', () => matchesLabels({ a: JSON.parse(nested) }, {})],
  ['nested too deeply', () => stringifyJson(JSON.parse('['.repeat(1e5) + ']'.repeat(1e5)))],
  ['at most 1000 characters', () => parseQuantity('1'.repeat(2 ** 20))],
  ['over 1000 characters', () => parseDuration('1s'.repeat(501))],
  ['group must be an API group', () => rule({ group: `${'a.'.repeat(2 ** 22)}a` })],
  ['over 1000 characters', () => rule({ messageField: long })],
  ['is not defined', () => renderTemplate(`{{ ${long} }}`, {})],
  [
    'rename or remove one',
    () => kubeconfig(JSON.stringify({ users: [{ name: long }, { name: long }] })),
  ],
  ['more than 200 levels', () => kubeconfig(`{"a":${nested}}`)],
  ['more than 1000000 values', () => kubeconfig(`{"a":[${'{},'.repeat(500_000)}1]}`)],
])('a short error says: %s (%#)', async (cause, work) => {
  const error = await (async () => work())().catch((thrown) => thrown);
  expect(error).toBeInstanceOf(KubeloopError);
  expect((error as Error).message).toContain(cause);
  expect((error as Error).message.length).toBeLessThanOrEqual(4096);
});

test("the log keeps the start and the end of a user's long error", () => {
  let line = '';
  const log = createLogger({ format: 'json', output: { write: (text) => (line = text) } });
  log.error({ error: new Error(`start ${long} end`) }, 'failed');
  expect(JSON.parse(line).error).toMatch(/^start a{1,4096}…a{1,4096} end$/);
});
