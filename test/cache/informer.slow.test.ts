import fc from 'fast-check';
import type { KubernetesObject } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import type { ObjectEvent, Sink } from '../../src/cache/feed.js';
import { Informer } from '../../src/cache/informer.js';
import { createQuery } from '../../src/cache/query.js';
import { Store } from '../../src/cache/store.js';
import { Subscriptions } from '../../src/cache/subscriptions.js';
import { parseLabels } from '../../src/objects/selectors.js';

const name = fc.constantFrom('a', 'b');
const step = fc.oneof(
  fc.record({ action: fc.constantFrom('put', 'delete'), name, own: fc.boolean() }),
  fc.record({
    action: fc.constantFrom('deliver', 'deliver', 'reply', 'reply', 'list', 'listed'),
    name,
  }),
);

test('however replies, events and lists cross, no key goes back, own writes show, and all ends in step', () => {
  fc.assert(
    fc.property(fc.array(step, { maxLength: 60, size: 'max' }), (steps) => {
      const server = new Map<string, KubernetesObject>();
      /** Each key's states in order, as versions; `undefined` is its absence. */
      const history: Record<string, (string | undefined)[]> = { a: [undefined], b: [undefined] };
      const replies = new Map<string, () => void>();
      let [version, events, sink] = [1, [] as ObjectEvent[], undefined as unknown as Sink];
      let listing: (() => void) | undefined;
      const informer = new Informer(
        { kind: ConfigMap, labels: [], fields: [], metadataOnly: false },
        {
          feed: (it) => ((sink = it), { relist() {}, retryNow() {}, stop() {} }),
          stateChanged() {},
        },
      );
      const cached = (key: string) => informer.store.objects.get(key)?.metadata.resourceVersion;
      const ownWrite: Record<string, number> = {};
      const checkOwnWrites = () => {
        for (const [key, written] of Object.entries(ownWrite)) {
          // A key in doubt is read live, and no key is read during a list.
          if (!listing && !informer.staleKeys.has(key))
            expect(history[key]!.slice(written)).toContain(cached(key));
        }
      };
      const position: Record<string, number> = { a: 0, b: 0 };
      informer.listen(({ before, after }) => {
        const key = (after ?? before)!.metadata.name;
        position[key] = history[key]!.indexOf(after?.metadata.resourceVersion, position[key]);
        expect(position[key]).toBeGreaterThanOrEqual(0);
      });
      const list = () => {
        const snapshot = {
          items: [...server.values()],
          resourceVersion: String(version),
          askedAt: performance.now(),
        };
        events = [];
        listing = () => {
          listing = undefined;
          sink.replace(snapshot);
        };
      };
      list();

      for (const { action, name, own } of steps as {
        action: string;
        name: string;
        own?: boolean;
      }[]) {
        checkOwnWrites();
        if (action === 'list') list();
        else if (action === 'listed') listing?.();
        else if (action === 'reply') replies.get(name)?.();
        else if (action === 'deliver') {
          if (!listing && events.length > 0) sink.apply(events.shift()!);
        } else if (action === 'put' || server.has(name)) {
          const resourceVersion = String(++version);
          const uid = server.get(name)?.metadata.uid ?? `uid-${version}`;
          const object = {
            apiVersion: 'v1',
            kind: 'ConfigMap',
            metadata: { name, uid, resourceVersion, creationTimestamp: '' },
          };
          const deletes = action === 'delete';
          events.push({ type: deletes ? 'DELETED' : 'MODIFIED', object });
          if (deletes) server.delete(name);
          else server.set(name, object);
          const written = history[name]!.push(deletes ? undefined : resourceVersion) - 1;
          if (!own || replies.has(name)) continue;
          const write = {
            kind: ConfigMap,
            key: { name },
            verb: deletes ? 'delete' : 'update',
            body: object,
          } as const;
          informer.beginWrite(write);
          replies.set(name, () => {
            replies.delete(name);
            informer.endWrite(
              write,
              deletes ? { type: 'gone', uid } : { type: 'stored', object, created: false },
              undefined,
              true,
            );
            ownWrite[name] = written;
          });
        }
      }
      for (const reply of replies.values()) reply();
      listing?.();
      for (const event of events) sink.apply(event);
      checkOwnWrites();
      expect(['a', 'b'].map(cached)).toEqual([history.a!.at(-1), history.b!.at(-1)]);
      informer.stop(new Error('done'));
    }),
    { numRuns: 3000 },
  );
});

const object = fc
  .record({
    name,
    namespace: fc.constantFrom('x', 'y'),
    labels: fc.dictionary(fc.constantFrom('app', 'tier'), fc.constantFrom('1', '2')),
  })
  .map((metadata) => ({ metadata }) as unknown as KubernetesObject);
const query = fc
  .record({
    namespace: fc.constantFrom(undefined, 'x'),
    labels: fc
      .subarray(['app=1', 'tier in (1,2)', 'app', '!tier', 'tier!=2', 'app>1'])
      .map((it) => parseLabels(it.join())),
    fields: fc.subarray([
      { path: 'metadata.name', equal: true, value: 'a' },
      { path: 'metadata.namespace', equal: false, value: 'y' },
    ]),
  })
  .map(createQuery);

test('indexes find what a scan finds: objects for a query, and queries for a change', () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(object, fc.boolean())), fc.array(query), (changes, queries) => {
      const [store, subscriptions] = [new Store(), new Subscriptions()];
      const all = queries.map((target) => ({ target, notify() {} }));
      for (const subscription of all) subscriptions.add(subscription);
      for (const it of queries) store.retain(it);
      for (const [object, removes] of changes) {
        const key = `${object.metadata.namespace}/${object.metadata.name}`;
        const [before, after] = [store.objects.get(key), removes ? undefined : object];
        store.set(key, after);
        const concerned = all.filter(({ target }) =>
          [before, after].some((it) => it && target.matches(it)),
        );
        expect(new Set(subscriptions.concerning(key, { before, after }))).toEqual(
          new Set(concerned),
        );
        for (const it of queries)
          expect(new Set(store.select(it))).toEqual(
            new Set([...store.objects.values()].filter((one) => it.matches(one))),
          );
      }
      for (const subscription of all) subscriptions.delete(subscription);
      expect(subscriptions.all().size).toBe(0);
    }),
  );
});

test('the index of a selector is maintained only while it has a reader', () => {
  const store = new Store();
  let reads = 0;
  const labelled = (name) =>
    ({
      metadata: {
        name,
        get labels() {
          return (reads++, { app: 'web' });
        },
      },
    }) as never;
  const byLabel = createQuery({ labels: [{ key: 'app', operator: 'In', values: ['web'] }] });
  const readsOfNew = (name) => ((reads = 0), store.set(name, labelled(name)), reads);
  store.retain(byLabel);
  store.retain(byLabel);
  store.select(byLabel);
  store.release(byLabel);
  expect(readsOfNew('a')).toBe(1);
  store.release(byLabel);
  expect(readsOfNew('b')).toBe(0);
  expect(store.select(byLabel)).toHaveLength(2);
  expect(readsOfNew('c')).toBe(0);
});
