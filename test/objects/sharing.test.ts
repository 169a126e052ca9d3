import fc from 'fast-check';
import { defineController, defineOperator, defineResource, thaw } from 'kubeloop';
import { startFakeCluster } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { SharedParts } from '../../src/client/shared-parts.js';
import { deepFreeze } from '../../src/objects/json.js';
import { reusing, Sharing } from '../../src/objects/sharing.js';
import { background } from '../support/operators.js';

// Few names and leaves, so that parts often are equal, or nearly.
const { json } = fc.letrec((tie) => ({
  json: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(0, 0.5, 1, '', '1', 'Aa', 'BB', true, false, null),
    fc.array(tie('json'), { maxLength: 2 }),
    fc.dictionary(fc.constantFrom('a', 'b', '0', '__proto__'), tie('json'), { maxKeys: 3 }),
  ),
}));
const texts = json.map((value) => JSON.stringify(value));
const isFrozen = (value) =>
  typeof value !== 'object' ||
  !value ||
  (Object.isFrozen(value) && Object.values(value).every(isFrozen));

test('a shared value is the value that was given, frozen, whatever came before it', () => {
  const sharing = new Sharing();
  fc.assert(
    fc.property(texts, (text) => {
      const shared = sharing.share(JSON.parse(text));
      return JSON.stringify(shared) === text && isFrozen(shared);
    }),
    { numRuns: 5000 },
  );
  expect(sharing.share({ a: [{ b: 1 }], c: 1 }).a).toBe(sharing.share({ a: [{ b: 1 }] }).a);
});

test('an edit of a thawed object changes no part that was equal to the edited one', () => {
  const labels = '{"labels": {"app": "web"}, "__proto__": [1]}';
  const shared = new Sharing().share(JSON.parse(`{"metadata": ${labels}, "template": ${labels}}`));
  expect(shared.metadata).toBe(shared.template);
  const copy = thaw(shared);
  expect(JSON.stringify(copy)).toBe(JSON.stringify(shared));
  copy.metadata.labels.team = 'shop';
  expect(copy.template.labels).toEqual({ app: 'web' });
});

test.each([
  ['texts', (text) => text],
  ['names of fields', (text) => ({ [text]: 1 })],
])('the table forgets, so that long %s cannot make it grow', (_what, valueOf) => {
  const sharing = new Sharing();
  const first = sharing.share({ a: 1 });
  for (let at = 0; at < 500; at++) sharing.share(valueOf(`${at}`.padEnd(10_000 + at)));
  expect(sharing.share({ a: 1 })).not.toBe(first);
});

test('the tables let go of what they have held for a minute', () => {
  let now = 0;
  const { share } = new SharedParts({ now: () => now });
  const first = share({ a: 1 });
  now = 59_000;
  expect(share({ a: 1 })).toBe(first);
  now = 61_000;
  expect(share({ a: 1 })).not.toBe(first);
});

test('a version that reuses another is itself, and is the other if they are equal', () => {
  fc.assert(
    fc.property(texts, texts, (...pair) => {
      const [before, after] = pair.map((text) => deepFreeze(JSON.parse(text)));
      const mixed = reusing(
        { same: before, other: before },
        deepFreeze({ same: JSON.parse(pair[0]), other: after }),
      );
      expect(JSON.stringify(mixed.other)).toBe(pair[1]);
      expect(mixed.same).toBe(before);
      expect(isFrozen(mixed.other)).toBe(true);
    }),
    { numRuns: 5000 },
  );
});

test('a cache holds equal parts once, between objects and between versions', async () => {
  const Widget = defineResource({
    group: 'example.com',
    version: 'v1',
    kind: 'Widget',
    plural: 'widgets',
    scope: 'Cluster',
  });
  const { client, connection, stop } = await startFakeCluster({ crds: [Widget] });
  onTestFinished(stop);
  // Too large for any table.
  const spec = { small: { a: 1 }, large: ['x'.repeat(20_000)] };
  for (const name of ['a', 'b']) await client.create(Widget, { metadata: { name }, spec });
  const seen = [];
  const controllers = [
    defineController({ name: 'reader', for: Widget, reconcile: (it) => void seen.push(it) }),
  ];
  const operator = background(defineOperator({ name: 'test', controllers }), { connection });
  onTestFinished(() => operator.stop());
  await expect.poll(() => seen.length).toBe(2);
  await client.patch(Widget, seen[0].metadata.name, { spec: { more: true } });
  await expect.poll(() => seen.length).toBe(3);
  expect(seen[1].spec.small).toBe(seen[0].spec.small);
  expect(seen[2].spec.large).toBe(seen[0].spec.large);
  expect(seen[2].spec).toEqual({ ...spec, more: true });
});
