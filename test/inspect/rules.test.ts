import fc from 'fast-check';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { expect, test, vi } from 'vitest';
import { wakeReasonOf, withReason } from '../../src/tracking/wake-reason.js';
import { changedFields, findField, formatField } from '../../src/diagnostics/fields.js';
import { nextHotLoopState, lineageOf, loopIn } from '../../src/diagnostics/hot-loop.js';
import { describeFields } from '../../src/diagnostics/words.js';
import { LoopDetector } from '../../src/diagnostics/loop-detector.js';
import { KeyState } from '../../src/controller/reconcile/key-state.js';
import { jsonEqual } from '../../src/objects/json.js';
import { isOwnHost } from '../../src/diagnostics/inspect/address.js';
import { History } from '../../src/diagnostics/inspect/history.js';
import { SecretRedactor } from '../../src/objects/secret-redactor.js';

const { tree } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(1, 'a', 'b', null),
    tie('tree'),
    fc.array(tie('value'), { maxLength: 2 }),
  ),
  tree: fc.dictionary(fc.constantFrom('name', 'type', 'x'), tie('value'), {
    noNullPrototype: true,
  }),
}));

test('changed fields are found exactly when two objects differ, and each does differ', () => {
  fc.assert(
    fc.property(tree, tree, (a, b) => {
      const paths = changedFields(a, b, Infinity);
      expect(paths.length === 0).toBe(jsonEqual(a, b));
      for (const path of paths)
        expect(findField(a, path).value).not.toEqual(findField(b, path).value);
    }),
    { numRuns: 500 },
  );
});

test('a field is named by its list item, and bookkeeping is left out', () => {
  const pod = (image, resourceVersion) => ({
    metadata: { resourceVersion, labels: { 'a/b': image } },
    spec: { containers: [{ name: 'log' }, { name: 'web', image, args: ['-v', image] }] },
  });
  expect(changedFields(pod('x', '1'), pod('y', '2'), 9).map(formatField)).toEqual([
    'metadata.labels["a/b"]',
    'spec.containers[name=web].image',
    'spec.containers[name=web].args[1]',
  ]);
});

test('many changed fields are folded into the parts that hold them', () => {
  const many = Object.fromEntries('abcdefg'.split('').map((name) => [name, 1]));
  expect(describeFields({}, { spec: { size: 1, template: many } })).toEqual([
    'spec.size',
    'spec.template',
  ]);
  expect(describeFields({}, { data: many }).join()).toBe(
    'data.a,data.b,data.c,data.d,data.e,data.f,…',
  );
});

const key = { cluster: '', name: 'main' };
const edit = (name, author) => {
  const object = { metadata: { name, uid: name } };
  return { type: 'change', cluster: '', kind: ConfigMap, before: object, after: object, author };
};

/** What is said of a key after so many runs that write. `causesOf` gets the last run's lineage. */
function loopAfter(runs, period, causesOf) {
  let heat;
  for (let n = 0; n < runs; n++) {
    const causes = causesOf(n, heat?.lineage ?? []);
    const lineage = lineageOf(key, causes, heat);
    const times = { startedAt: n * period, endedAt: n * period + 1 };
    heat = nextHotLoopState(heat, causes, { ...times, lineage, writes: [] });
  }
  return loopIn(heat);
}

test('a loop that cannot be traced is hot after a minute, unless it pauses or moves on', () => {
  const same = () => [edit('a')];
  expect(loopAfter(700, 100, same)).toBe('endless');
  expect(loopAfter(500, 100, same)).toBe(false);
  expect(loopAfter(700, 1100, same)).toBe(false);
  expect(loopAfter(700, 100, (n) => [edit(`pod-${n >> 2}`)])).toBe(false);
  expect(loopAfter(700, 200, () => [{ type: 'requeue', delay: 200 }])).toBe(false);
});

test('a loop is traced only where each run comes back to the same object, with no news', () => {
  const answer = (name, lineage) => edit(name, { lineage });
  expect(loopAfter(30, 10, (_n, last) => [answer('a', last)])).toBe('traced');
  expect(loopAfter(99, 10, (n, last) => [answer(`step-${n}`, last)])).toBe(false);
  expect(loopAfter(99, 10, (_n, last) => [answer('a', last), edit('input')])).toBe(false);
  const onlooker = (n) => [answer('a', [{ key: { name: 'culprit' }, laps: n }])];
  expect(loopAfter(700, 100, onlooker)).toBe(false);
});

test("no form of a Secret's value survives in a message, wherever it stands", () => {
  const value = fc.string({
    minLength: 3,
    maxLength: 40,
    unit: fc.constantFrom(...'XYZ019"/+é!'.split('')),
  });
  fc.assert(
    fc.property(value, fc.nat(1010), (text, offset) => {
      const base64 = Buffer.from(text).toString('base64');
      const secrets = new SecretRedactor().scope();
      secrets.addFrom([{ kind: 'Secret', data: { key: base64 } }]);
      for (const form of [
        text,
        base64,
        JSON.stringify(text).slice(1, -1),
        encodeURIComponent(text),
        String(new URLSearchParams({ '': text })).slice(1),
      ])
        expect(secrets.scrub(`${' '.repeat(offset)}${form}`, 1000).trim()).toMatch(
          /^(\[redacted\])?…?$/,
        );
    }),
  );
});

test('history keeps ten runs of an object, and forgets the quietest objects first', () => {
  const history = new History();
  const none = { items: [], total: 0 };
  const objectOf = (name) => ({ cluster: '', group: '', kind: 'Pod', name });
  const add = (name, n) =>
    history.add(
      { controller: 'c', object: objectOf(name) },
      { duration: n, result: 'success', triggers: [], reads: none, writes: none },
      n * 100,
    );
  for (let n = 0; n < 60_000; n++) add(n % 1000 ? `pod-${n}` : 'busy', n);
  expect(history.pastOf('c', objectOf('busy')).runs.map((it) => it.duration / 1000)).toEqual([
    59, 58, 57, 56, 55, 54, 53, 52, 51, 50,
  ]);
  expect(history.pastOf('c', objectOf('pod-1'))).toBeUndefined();
  expect([...history.pasts].length).toBeLessThanOrEqual(50_000);
  expect(history.ticksOf('c')).toHaveLength(120);
});

test('any ten characters of a long value are hidden, as is a token', () => {
  const value = Array.from({ length: 99 }, (_, n) => n.toString(36)).join('');
  const secrets = new SecretRedactor().scope();
  secrets.addFrom({
    status: 200,
    body: { kind: 'SecretList', items: [{ data: { a: btoa(value) } }] },
  });
  secrets.addFrom({ status: 201, body: { kind: 'TokenRequest', status: { token: 'TOKEN' } } });
  for (let at = 0; at + 10 <= value.length; at++)
    expect(secrets.scrub(`<${value.slice(at, at + 10)}> TOKEN`)).toBe('<[redacted]> [redacted]');
});

test('history counts the errors of writes by their length', () => {
  const history = new History();
  const items = Array(50).fill({ text: 'a', error: 'e'.repeat(1000) });
  const run = { triggers: [], reads: { items: [] }, writes: { items } };
  for (let n = 0; n < 1000; n++) history.add({ object: { name: `pod-${n}` } }, run, 0);
  expect([...history.pasts].length * 50 * 1000).toBeLessThan(20e6);
});

test('a fault in the record of a run costs no write', async () => {
  const fail = () => {
    throw new Error('a fault');
  };
  const spec = { controller: {}, kind: ConfigMap, log: { debug: vi.fn() } };
  const recorder = { writing: () => fail, ended: fail };
  const detector = new LoopDetector(
    { spec, keyState: new KeyState(key, fail), reasons: [] },
    () => recorder,
  );
  const write = (send) => detector.write({ name: '' }, { kind: ConfigMap, key }, undefined, send);
  expect(await write(async () => 'reply')).toBe('reply');
  await expect(write(() => Promise.reject(new Error('refused')))).rejects.toThrow('refused');
  detector.ended({});
  expect(spec.log.debug).toHaveBeenCalledTimes(3);
});

test('a server on a public address also answers to addresses and to its own name', () => {
  const hosts = ['10.1.2.3:8082', 'Inspector.internal', 'example.com', ''];
  expect(hosts.map((it) => isOwnHost(it, ':8082'))).toEqual([true, false, false, false]);
  expect(hosts.map((it) => isOwnHost(it, 'inspector.internal:1'))).toEqual([
    true,
    true,
    false,
    false,
  ]);
});

test("the first list of something that was read is one cause, and is not the key's first run", () => {
  const listed = (cluster, name) =>
    wakeReasonOf(cluster, ConfigMap, {
      before: undefined,
      after: { metadata: { name } },
      initial: true,
    });
  const causes = [listed('west', 'a'), listed('west', 'b'), listed('east', 'a')];
  expect(causes.reduce(withReason, [])).toEqual([
    { type: 'cache', cluster: 'west', kind: ConfigMap },
    { type: 'cache', cluster: 'east', kind: ConfigMap },
  ]);
});
