import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { defineController, defineOperator, TerminalError } from 'kubeloop';
import { ConfigMap, Secret, ServiceAccount } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { expect, test } from 'vitest';

const names = ['a', 'b', 'c'];
const [name, colour] = [fc.constantFrom(...names), fc.constantFrom('red', 'blue')];
const sources = { ConfigMap, Secret };
const source = fc.constantFrom('ConfigMap', 'Secret');

const step = fc.oneof(
  { weight: 4, arbitrary: fc.record({ action: fc.constant('put'), name, next: name, colour }) },
  {
    weight: 4,
    arbitrary: fc.record({
      action: fc.constant('proceed'),
      which: fc.nat(),
      ending: fc.constantFrom('well', 'well', 'well', 'throw'),
    }),
  },
  fc.record({ action: fc.constantFrom('delete', 'point'), name, next: name }),
  fc.record({
    action: fc.constantFrom('stall', 'heal', 'drop', 'expire', 'fail', 'lose', 'conflict'),
  }),
);

// Short rounds, each with a check, since a later change would hide a lost wake-up.
const rounds = fc.array(fc.array(step, { minLength: 1, maxLength: 8 }), {
  minLength: 15,
  maxLength: 15,
});

/**
 * Each reader follows a chain: its own pointer, that object's pointer, and then all of that one's
 * colour. It also writes to what it has read. Runs pause between calls until a step lets one go on.
 */
test(
  'no interleaving of changes, reads and failures loses a wake-up',
  { timeout: 180_000 },
  async () => {
    const property = fc.asyncProperty(source, rounds, async (kindName, rounds) => {
      const kind = sources[kindName] as typeof ConfigMap;
      const cluster = await startFakeCluster();
      const { client } = cluster;
      const paused: ((ending: string) => void)[] = [];
      let pausing = true;
      const pause = async () => {
        if (pausing && (await new Promise((resolve) => paused.push(resolve))) === 'throw')
          throw new Error('injected');
      };
      const follow = async (reads, start: string, between = async () => {}) => {
        const first = await reads.get(kind, start);
        await between();
        const second = first && (await reads.get(kind, first.metadata.annotations.next));
        await between();
        const alike = second
          ? await reads.list(kind, { namespace: 'default', labels: second.metadata.labels })
          : [];
        return {
          first,
          view: JSON.stringify(
            [first, second, ...alike].map((it) => it && [it.metadata.name, it.data]),
          ),
        };
      };
      const [views, active, overlaps] = [{}, new Set<string>(), [] as string[]];
      const controller = defineController({
        name: 'reader',
        for: { kind: ServiceAccount, labels: 'reader' },
        uses: [kind],
        async reconcile({ metadata }, ctx) {
          if (active.has(metadata.name)) overlaps.push(metadata.name);
          active.add(metadata.name);
          try {
            const { first, view } = await follow(ctx, metadata.annotations!.next!, pause);
            await pause();
            if (first)
              await ctx.patch(kind, first, {
                metadata: { annotations: { [metadata.name]: 'read' } },
              });
            views[metadata.name] = view;
            // With no retry, only a wake-up can bring this reader up to date.
            if (!first) throw new TerminalError('nothing to follow');
          } finally {
            active.delete(metadata.name);
          }
        },
      });
      const point = (name: string, next: string) =>
        client.apply(ServiceAccount, {
          metadata: { name, labels: { reader: '' }, annotations: { next } },
        });
      for (const it of names) await point(it, it);
      const operator = await startOperator(
        defineOperator({ name: 'reader', controllers: [controller] }),
        cluster,
      );
      const { faults } = operator;
      let stall: { remove(): void } | undefined;
      try {
        let n = 0;
        for (const steps of rounds) {
          pausing = true;
          for (const { action, name, next, colour, which, ending } of steps as Record<
            string,
            never
          >[]) {
            const actions = {
              put: () =>
                client.apply(kind, {
                  metadata: { name, labels: { colour }, annotations: { next } },
                  data: { n: btoa(`${n++}`) },
                }),
              delete: () => client.delete(kind, name!),
              point: () => point(name!, next!),
              proceed: () => paused.splice(which! % paused.length, 1)[0]?.(ending!),
              stall: () => (stall ??= faults.stallWatches({ kind })),
              heal: () => (stall?.remove(), (stall = undefined)),
              drop: () => faults.dropWatches({ kind }),
              expire: () => faults.expireWatches({ kind }),
              fail: () => faults.fail({ verb: 'read', kind }),
              lose: () => faults.loseReply({ verb: 'patch', kind }),
              conflict: () => faults.conflict({ verb: 'patch', kind }),
            };
            await actions[action! as keyof typeof actions]();
            await setImmediate();
          }
          pausing = false;
          faults.clear();
          stall = undefined;
          for (const resume of paused.splice(0)) resume('well');
          await operator.settled();
          const truth = {};
          for (const { metadata } of await client.list(ServiceAccount, { labels: 'reader' }))
            truth[metadata.name] = (await follow(client, metadata.annotations!.next!)).view;
          expect({ views, overlaps }).toEqual({ views: truth, overlaps: [] });
        }
      } finally {
        await operator.stop();
        await cluster.stop();
      }
    });
    await fc.assert(property, { numRuns: 30, endOnFailure: true });
  },
);
