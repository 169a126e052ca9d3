import { defineOperator } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startOperator } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import greeter, { Greeting } from '../../../examples/greeting/greeter.js';
import { cluster, world } from './world.js';

export function scale() {
  test(
    'all converge, an edit reruns just its readers, children are restored, and then nothing is written',
    { timeout: 180_000 },
    async () => {
      const { client, namespace, put } = await world();
      const all = Array.from({ length: 200 }, (_, n) => ({
        name: `g${n}`,
        settings: `settings-${n % 10}`,
      }));
      await Promise.all(
        all.map((spec) => client.create(Greeting, { metadata: { name: spec.name }, spec })),
      );
      const [controller] = greeter.controllers;
      const runs: string[] = [];
      const counting = {
        ...controller!,
        reconcile: (object, ctx) => (
          runs.push(object.metadata.name),
          controller!.reconcile(object, ctx)
        ),
      };
      const operator = await startOperator(
        defineOperator({ name: 'greeter', controllers: [counting] }),
        cluster,
        { timeout: 120_000 },
      );
      onTestFinished(() => operator.stop());
      const after = async (change: Promise<unknown>) => (
        await change,
        await operator.settled(),
        { runs: runs.splice(0).sort(), writes: operator.takeWrites().length }
      );
      const texts = async () => {
        const statuses = (await client.list(Greeting, { namespace })).map(
          ({ status }) => status?.text ?? '',
        );
        const children = (await client.list(ConfigMap, { namespace })).flatMap(
          ({ data }) => data?.text ?? [],
        );
        expect(children).toEqual(statuses);
        return (statuses as string[]).sort();
      };
      const namesOf = (specs: typeof all) => specs.map(({ name }) => name).sort();

      expect(await after(operator.settled())).toEqual({ runs: namesOf(all), writes: 400 });
      expect(await texts()).toEqual(all.map(({ name }) => `Hello, ${name}`).sort());

      const readers = all.filter(({ settings }) => settings === 'settings-3');
      expect(await after(put('settings-3', { salutation: 'Hi' }))).toEqual({
        runs: namesOf(readers),
        writes: 40,
      });
      expect(await after(client.delete(ConfigMap, 'g7'))).toEqual({ runs: ['g7'], writes: 1 });
      expect(await after(client.patch(ConfigMap, 'g8', { data: { text: 'edited' } }))).toEqual({
        runs: ['g8'],
        writes: 1,
      });
      expect(await texts()).toEqual(
        all.map((it) => `${readers.includes(it) ? 'Hi' : 'Hello'}, ${it.name}`).sort(),
      );

      expect(await after(operator.advance(86_400_000))).toEqual({ runs: [], writes: 0 });
      expect(await after(operator.restart())).toEqual({ runs: namesOf(all), writes: 0 });
    },
  );
}
