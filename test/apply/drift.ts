// Each child has a twin, which gets the same edits and then a plain forced apply.
import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { ApiError, type Resource } from 'kubeloop';
import { NetworkPolicy } from 'kubeloop/api/networking/v1';
import { expect, test } from 'vitest';
import { randomEdit, sendEdit, type Edit, type Pick } from './edits.js';
import { gadget, samples } from './samples.js';
import { Parent, world } from './world.js';

/** Set ROUNDS, and SEED, for a longer search. */
const rounds = Number(process.env.ROUNDS ?? 12);
const kinds = [...new Set(samples.map(({ kind }) => kind))];

function pickerOf(numbers: number[]): Pick {
  return (choices) => choices[numbers.pop()! % choices.length]!;
}

function withoutAllotted(object) {
  const copy = structuredClone(object);
  delete copy.spec?.clusterIP;
  delete copy.spec?.clusterIPs;
  return copy;
}

/** Leaves out what the server allots, and the marks of a child. */
function contentOf({ metadata: { labels, finalizers }, status: _status, ...content }) {
  const stated = Object.entries(labels ?? {}).filter(([name]) => !name.includes('kubeloop.dev/'));
  return withoutAllotted({ ...content, labels: stated, finalizers });
}

const isAccepted = (write: Promise<unknown>) =>
  write.then(
    () => true,
    (error) => (error instanceof ApiError ? false : Promise.reject(error)),
  );

async function pairs() {
  const { client, start } = await world();
  const named = (index: number, name: string) => {
    const { object } = samples[index]!;
    return { ...object, metadata: { ...object.metadata, name } };
  };
  let count = 0;
  async function pairOf(index: number) {
    const sample = samples[index]!;
    const name = `sample-${index}-${count++}`;
    const twin = `${name}-twin`;
    const applyTwin = () =>
      client.apply(sample.kind, named(index, twin), { fieldManager: 'plain', force: true });
    await client.create(Parent, { metadata: { name }, spec: { index } });
    return { sample, index, name, twin, applyTwin, live: await applyTwin(), edits: [] as Edit[] };
  }
  return {
    client,
    pairOf,
    all: await Promise.all(samples.map((_sample, index) => pairOf(index))),
    start: () =>
      start(kinds, async ({ metadata, spec }, ctx) => {
        await ctx.apply(samples[spec.index]!.kind, named(spec.index, metadata.name));
      }),
  };
}

export function drift() {
  test('a restart writes nothing, and an ordinary child costs no dry run', async () => {
    const { client, all, start } = await pairs();
    const operator = await start();
    await operator.settled();
    expect(operator.sent()).toHaveLength(samples.length);
    operator.written();

    await operator.restart();
    await operator.settled();
    const unusual = all.filter(({ sample }) => sample.isUnusual).map(({ name }) => name);
    expect(operator.sent().filter((it) => !unusual.includes(it.split(' ')[2]!))).toEqual([]);
    expect(operator.written()).toEqual([]);

    for (const { name } of all) await client.patch(Parent, name, { spec: { again: true } });
    await operator.settled();
    expect(operator.sent()).toEqual([]);
  });

  test.each<[string, Resource, object, object]>([
    [
      'a selector without terms is narrowed',
      NetworkPolicy,
      { podSelector: { matchExpressions: [] } },
      { podSelector: { matchLabels: { x: 'x' } } },
    ],
    [
      "a custom kind's empty list is removed",
      gadget.kind,
      { list: [], set: [] },
      { list: null, set: null },
    ],
    [
      "a custom kind's null is removed",
      gadget.kind,
      { nullable: null, on: true },
      { nullable: null },
    ],
    [
      "a map's only field, a zero, is removed",
      gadget.kind,
      { records: { a: { size: 0 } } },
      { records: { a: { size: null } } },
    ],
    [
      "a map's only field, an atomic map, grows",
      gadget.kind,
      { records: { a: { pins: { a: 'a' } } } },
      { records: { a: { pins: { x: 'x' } } } },
    ],
    [
      'a set in a map loses all its items',
      gadget.kind,
      { sets: { a: ['a'] } },
      { sets: { a: [] } },
    ],
  ])('a child is restored when %s', async (_name, kind, spec, edit) => {
    const { applier } = await world();
    const operator = await applier(kind, { spec });
    const before = await operator.child();
    await operator.edit({ spec: edit });
    const after = await operator.child();
    expect(after.spec).toEqual(before.spec);
    expect(after.metadata.generation).toBe(before.metadata.generation + 2);
  });

  test(
    'after random edits, a child ends as a plain forced apply would leave it',
    { timeout: 60_000 + rounds * 10_000 },
    async () => {
      const { client, all, pairOf, start } = await pairs();
      const numbers = fc.sample(fc.noBias(fc.nat()), rounds * samples.length * 15);
      const differences: object[] = [];
      let [accepted, repaired] = [0, 0];
      let operator = await start();
      await operator.settled();

      async function edit(pair: (typeof all)[number], choose: Pick) {
        const { sample, name, twin } = pair;
        const change = randomEdit(sample, withoutAllotted(pair.live), choose);
        if (!(await isAccepted(sendEdit(client, sample, twin, change)))) return;
        await sendEdit(client, sample, name, change);
        pair.live = await client.get(sample.kind, twin);
        pair.edits.push(change);
        accepted++;
      }

      async function compare(pair: (typeof all)[number]) {
        const { sample, index, name, edits } = pair;
        const before = contentOf(pair.live);
        // Where a plain apply is refused, there is nothing to compare with.
        if (await isAccepted(pair.applyTwin().then((it) => (pair.live = it)))) {
          const [child, twin] = [await client.get(sample.kind, name), pair.live].map(contentOf);
          if (!isDeepStrictEqual(before, twin)) repaired++;
          if (isDeepStrictEqual(child, twin) && edits.length < 8) return;
          if (!isDeepStrictEqual(child, twin)) differences.push({ index, edits, child, twin });
        }
        await client.delete(Parent, name);
        all[index] = await pairOf(index);
      }

      for (let round = 1; round <= rounds; round++) {
        const isDown = round % 3 === 0;
        // Each pair has its own numbers, so that the order of replies does not change the edits.
        const choosers = all.map(() => pickerOf(numbers.splice(0, 15)));
        if (isDown) await operator.stop();
        await Promise.all(
          all.map(async (pair, index) => {
            for (let left = isDown ? 3 : 1; left > 0; left--) await edit(pair, choosers[index]!);
          }),
        );
        if (isDown) operator = await start();
        await operator.settled({ retry: false });
        await Promise.all(all.map(compare));
        await operator.settled({ retry: false });
      }
      expect(differences.map((it) => JSON.stringify(it))).toEqual([]);
      expect(accepted).toBeGreaterThan(rounds * samples.length * 0.8);
      expect(repaired).toBeGreaterThan(rounds * samples.length * 0.3);

      operator.written();
      await operator.restart();
      await operator.settled();
      expect(operator.written()).toEqual([]);
    },
  );
}
