import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { createQuery } from '../../src/cache/query.js';
import { Store } from '../../src/cache/store.js';
import { appliedFields, nextVersionOf, trim, trimReply } from '../../src/cache/trim.js';
import { parseLabels } from '../../src/objects/selectors.js';
import { Sharing } from '../../src/objects/sharing.js';

const byTags = { id: 'tags', values: ({ tags }) => tags };
const queries = [
  {},
  { namespace: 'a' },
  { labels: parseLabels('app=x') },
  { labels: parseLabels('app in (x,y)') },
  { terms: [{ indexer: byTags, values: ['x'] }] },
].map(createQuery);

const letter = fc.constantFrom('x', 'x', 'y');
const change = fc.record({
  namespace: fc.constantFrom('a', 'a', 'b'),
  name: fc.nat(99).map(String),
  app: fc.option(letter, { nil: undefined, freq: 4 }),
  tags: fc.array(letter, { maxLength: 3 }),
});

test('a store that keeps the results of queries selects what a scan and a sort would', () => {
  const many = fc.array(change, { minLength: 100, maxLength: 200 });
  const batches = fc.array(fc.oneof(many, fc.array(change, { maxLength: 3 })), { maxLength: 10 });
  fc.assert(
    fc.property(many, batches, (first, later) => {
      const store = new Store();
      for (const query of queries) store.retain(query);
      for (const batch of [first, ...later]) {
        for (const { namespace, name, app, tags } of batch) {
          const object = app && { metadata: { namespace, name, labels: { app } }, tags };
          store.set(`${namespace}/${name}`, object);
        }
        const sorted = [...store.objects.keys()].sort().map((key) => store.objects.get(key));
        for (const query of queries) {
          const [selected, wanted] = [
            store.select(query),
            sorted.filter((it) => query.matches(it)),
          ];
          expect(selected.length).toBe(wanted.length);
          expect(selected.every((it, at) => it === wanted[at])).toBe(true);
          selected.reverse().pop();
        }
      }
    }),
  );
});

test('a kept result is right after more changes than the store follows', () => {
  const store = new Store();
  const put = (name) => store.set(name, { metadata: { name } });
  for (let count = 1; count <= 9000; count++) {
    put(String(count));
    if (count % 3000 === 0) expect(store.select(queries[0]).length).toBe(count);
  }
});

test('only a few of many overlapping results are kept, and a released one makes room', () => {
  const store = new Store();
  const names = Array.from({ length: 100 }, (_, at) => `n${at}`);
  for (const name of names) store.set(name, { metadata: { name, labels: { name } } });
  const others = names.map((name) => createQuery({ labels: parseLabels(`name!=${name}`) }));
  const isKept = (query) => {
    store.select(query);
    const matches = vi.spyOn(query, 'matches').mockClear();
    expect(store.select(query).length).toBe(99);
    return matches.mock.calls.length === 0;
  };
  for (const query of others) store.retain(query);
  expect(others.filter(isKept).length).toBe(8);
  store.release(others[0]);
  expect(isKept(others.at(-1))).toBe(true);
});

test("a reply is trimmed once, and its writer gets the cache's copy", () => {
  const fieldsV1 = { 'f:metadata': { 'f:annotations': { 'f:kubeloop.dev/applied-a': {} } } };
  const managedFields = [{ manager: 'ours', operation: 'Apply', fieldsV1 }];
  const reply = { metadata: { name: 'a', managedFields }, spec: { a: 1 } };
  const plain = trim(structuredClone(reply));
  const cached = trimReply(reply);
  expect(trim(reply)).toBe(cached);
  expect([cached, appliedFields(cached, 'ours')]).toEqual([plain, fieldsV1]);
});

test('a query is not changed by an edit of the selector that it was made from', () => {
  const values = ['a', 'b'];
  const labels = parseLabels({ matchExpressions: [{ key: 'app', operator: 'In', values }] });
  const query = createQuery({ namespace: 'shop', labels });
  values.pop();
  expect(query.term().values).toEqual(['shop/a', 'shop/b']);
});

test('a reply that is trimmed once and shares its parts is what a plain trim gives', () => {
  const entry = fc.record({
    manager: fc.constantFrom('a', 'b'),
    operation: fc.constantFrom('Apply', 'Update'),
    fieldsV1: fc.subarray(['f:x', 'f:y']).map((names) => ({
      'f:metadata': { 'f:annotations': { 'f:kubeloop.dev/applied-a': {} } },
      'f:spec': Object.fromEntries(names.map((name) => [name, {}])),
    })),
  });
  const version = fc.tuple(fc.jsonValue({ maxDepth: 2 }), fc.array(entry, { maxLength: 2 }));
  const view = (it) => JSON.stringify([it, appliedFields(it, 'a'), appliedFields(it, 'b')]);
  const sharing = new Sharing();
  fc.assert(
    fc.property(fc.array(version, { minLength: 2 }), fc.uuid(), (versions, uid) => {
      let last;
      for (const [at, [spec, managedFields]] of versions.entries()) {
        const text = JSON.stringify({
          metadata: { uid, resourceVersion: `${at}`, managedFields },
          spec,
        });
        const reply = JSON.parse(text);
        const fast = trimReply(reply, (it) => sharing.share(it));
        last = last ? nextVersionOf(last, fast) : fast;
        const plain = view(trim(JSON.parse(text)));
        expect([view(trim(reply)), view(last)]).toEqual([plain, plain]);
      }
    }),
  );
});
