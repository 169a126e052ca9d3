import { defineController, type Operator, type RunOptions } from 'kubeloop';
import { expect, onTestFinished } from 'vitest';
import { background, gate } from './operators.js';

/** Runs an operator with a metrics endpoint, until the test ends. */
export async function startReplica(operator: Operator, options: RunOptions) {
  const running = background(operator, { ...options, metrics: { address: '127.0.0.1:0' } });
  onTestFinished(running.stop);
  const address = () => running.lines.find((line) => line.bindAddress)?.bindAddress;
  await expect.poll(address).toBeDefined();
  return {
    ...running,
    /** The values of all series of a metric. */
    async values(name: string) {
      const text = await (await fetch(`http://${address()}/metrics`)).text();
      const lines = text.split('\n').filter((line) => line.split(/[{ ]/)[0] === name);
      return lines.map((line) => Number(line.split(' ').at(-1)));
    },
  };
}

/** The options of a replica that shares the keys with others. */
export const sharded = (identity: string) =>
  ({ shard: { by: 'key', identity, namespace: 'default', retryPeriod: 100 } }) as const;

/**
 * The operator, changed so that a test can replace an object without a run of `gone` in between.
 * `replace` edits the object, keeps the run that follows open, and makes the change meanwhile.
 */
export function withReplacement(operator: Operator) {
  const [controller] = operator.controllers;
  const seen = new Set<string>();
  let hold: { name: string; reached(): void; passed: Promise<void> } | undefined;
  let goneRuns = 0;
  const held = {
    ...controller!,
    async reconcile(object, ctx) {
      await controller!.reconcile(object, ctx);
      if (hold?.name !== object.metadata.name) return;
      hold!.reached();
      await hold!.passed;
    },
    gone(key, ctx) {
      goneRuns++;
      return controller!.gone?.(key, ctx);
    },
  };
  // It shares the controller's cache, and so tells when that has the new object.
  const witness = defineController({
    name: 'witness',
    for: controller!.for,
    reconcile: ({ metadata }) => seen.add(metadata.uid),
  });
  return {
    operator: { ...operator, controllers: [held, witness] },
    async replace(client, kind, object, draft) {
      const [start, end] = [gate(), gate()];
      hold = { name: object.metadata.name, reached: start.open, passed: end.passed };
      await client.patch(kind, object, { metadata: { labels: { edited: 'yes' } } });
      await start.passed;
      await client.patch(kind, object, { metadata: { finalizers: null } });
      await client.delete(kind, object);
      const created = await client.create(kind, draft);
      await expect.poll(() => seen.has(created.metadata.uid)).toBe(true);
      hold = undefined;
      end.open();
      return created;
    },
    goneRuns: () => goneRuns,
  };
}
