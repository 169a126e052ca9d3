import fc from 'fast-check';
import { isQuantity } from 'kubeloop';
import { Quantity } from 'kubeloop/schemas';
import { expect, test, vi } from 'vitest';
import { struct, text } from '../../src/schemas/parts.js';
import { project, typeCheck } from '../support/command.js';

test("a type's fields are made at its first use, and once", () => {
  const name = vi.fn(() => text);
  const schema = struct<{ name: string }>({ name });
  expect(name).not.toHaveBeenCalled();
  expect([schema.parse({ name: 'a' }), schema.partial().parse({})]).toEqual([{ name: 'a' }, {}]);
  expect(name).toHaveBeenCalledOnce();
});

test('the quantity functions take whatever Quantity does', () => {
  const unit = fc.constantFrom(...'019.+-eEKMGmi'.split(''));
  const accepted = fc
    .sample(fc.string({ unit, maxLength: 6 }), 5000)
    .filter((it) => Quantity.safeParse(it).success);
  expect(accepted.length).toBeGreaterThan(100);
  expect(accepted.filter((it) => !isQuantity(it))).toEqual([]);
});

test(
  'an embedded value has its type, and can be written as a part of a child',
  { timeout: 180_000 },
  async () => {
    const usage = `
    import { defineController, defineResource } from 'kubeloop';
    import { StatefulSet } from 'kubeloop/api/apps/v1';
    import { Condition, Container, PersistentVolumeClaim, PodTemplateSpec, Quantity } from 'kubeloop/schemas';
    import { expectTypeOf } from 'vitest';
    import { z } from 'zod';

    export const App = defineResource({
      group: 'example.com', version: 'v1', kind: 'App', plural: 'apps', scope: 'Namespaced',
      spec: z.object({
        template: PodTemplateSpec,
        claims: z.array(PersistentVolumeClaim),
        size: Quantity.default('1Gi'),
        sidecar: Container.pick({ image: true, resources: true }).extend({ port: z.int() }),
      }),
      status: z.object({ conditions: z.array(Condition) }),
    });
    defineController({
      name: 'apps', for: App, uses: [StatefulSet],
      async reconcile({ metadata, spec }, ctx) {
        expectTypeOf(spec.template.spec!.containers[0]!.name).toEqualTypeOf<string>();
        expectTypeOf(spec.size).toEqualTypeOf<string | number>();
        expectTypeOf(spec.sidecar.resources!.limits!.cpu!).toEqualTypeOf<string | number>();
        // @ts-expect-error not picked
        spec.sidecar.name;
        const stored = await ctx.apply(StatefulSet, { metadata, spec: { template: spec.template, volumeClaimTemplates: spec.claims } });
        await ctx.live.create(App, { metadata, spec: { template: stored.spec!.template } });
        await ctx.status({ conditions: [{ type: 'Ready', status: 'True', reason: 'Done' }] });
      },
    });`;
    const options = { declaration: true, preserveSymlinks: true };
    expect(await typeCheck(project({ 'usage.ts': usage }), options)).toBe('');
  },
);
