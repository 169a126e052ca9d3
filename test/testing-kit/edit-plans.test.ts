import fc from 'fast-check';
import { defineResource } from 'kubeloop';
import { PodTemplateSpec, Quantity } from 'kubeloop/schemas';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { objectSchema } from '../../src/schema/object.js';
import { describeEdit, edited, undoOf } from '../../src/testing/edits/edit.js';
import { planEdits } from '../../src/testing/edits/sequences.js';

const spec = z.object({
  size: Quantity,
  zone: z.string().meta({ 'x-kubernetes-validations': [{ rule: 'self == oldSelf' }] }),
  code: z.string().regex(/^abc$/),
  hosts: z.array(z.hostname()).min(2).optional(),
  backup: z.object({ keep: z.int().min(3), to: z.url().optional() }).optional(),
  template: PodTemplateSpec,
});
const names = {
  group: 'example.com',
  version: 'v1',
  kind: 'App',
  plural: 'apps',
  scope: 'Cluster',
};
const schema = objectSchema(defineResource({ ...names, spec }));
const template = { spec: { containers: [{ name: 'a', ports: [{ containerPort: 80 }] }] } };
const sample = { metadata: { name: 'a' }, spec: { size: '1Gi', zone: 'a', code: 'abc', template } };
const plan = (options) =>
  planEdits(schema, sample, { values: {}, seed: 1, maxEdits: 24, ...options });

test('every sequence keeps the spec valid and changes it, and undoing it gives the sample', () => {
  fc.assert(
    fc.property(fc.nat(), (seed) => {
      for (const edits of plan({ seed, maxEdits: 150 }).sequences) {
        let object = sample;
        const undoing = edits.map((edit) => {
          const [undo, next] = [undoOf(object, edit), edited(object, edit)];
          expect(next).not.toEqual(object);
          expect(spec.safeParse(next.spec).error, describeEdit(edit)).toBeUndefined();
          object = next;
          return undo;
        });
        expect(undoing.reduceRight(edited, object)).toEqual(sample);
      }
    }),
    { numRuns: 3 },
  );
});

test("the kind's own fields come before those of a template, and an immutable one never", () => {
  const { sequences, untried, unedited } = plan({});
  const edits = sequences.flat().map(describeEdit);
  expect(edits).toEqual(
    expect.arrayContaining([
      'set /spec/size to "2Gi"',
      'set /spec/backup to {"keep":4}',
      'set /spec/hosts to ["edited","edited-2"]',
    ]),
  );
  expect([edits.length, untried > 100, unedited]).toEqual([24, true, ['/spec/code']]);
  expect(plan({ maxEdits: Infinity }).sequences.flat().map(describeEdit).join()).not.toContain(
    '/spec/zone',
  );
});

test('the seed fixes the sequences', () => {
  expect(plan({ seed: 7 })).toEqual(plan({ seed: 7 }));
  expect(plan({ seed: 7 })).not.toEqual(plan({ seed: 8 }));
});
