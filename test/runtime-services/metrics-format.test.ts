import fc from 'fast-check';
import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { counterFamily, gaugeFamily, histogramFamily } from '../../src/runtime/metrics/family.js';

const options = { name: 'orders', help: 'With a \\ and a\nnew line', buckets: [0.5, 2, 10] };
const value = fc.constantFrom('', 'a', 'aa', 'q"\\\n', 'é');
const labelled = fc.oneof(
  fc.record({ shop: value, kind: value }, { noNullPrototype: true }),
  fc.record({ kind: value, shop: value }, { noNullPrototype: true }),
);

test.each([
  ['counter', counterFamily, Counter, ['inc', 'remove']],
  ['gauge', gaugeFamily, Gauge, ['inc', 'set', 'remove']],
  ['histogram', histogramFamily, Histogram, ['observe', 'observe', 'remove']],
])('a %s prints as that of prom-client does', async (_, create, Peer, methods) => {
  for (const labelNames of [[], ['shop', 'kind']]) {
    const labels = labelNames.length > 0 ? labelled : fc.constant({});
    const call = fc.tuple(fc.constantFrom(...methods), labels, fc.nat(48));
    const agrees = fc.asyncProperty(fc.array(call, { maxLength: 40 }), async (calls) => {
      const registry = new Registry();
      const peer = new Peer({ ...options, labelNames, registers: [registry] });
      const { metric, render } = create({ ...options, labels: labelNames });
      for (const [method, given, quarters] of calls)
        for (const it of [metric, peer])
          if (method === 'remove') it.remove({ ...given });
          else it[method]({ ...given }, quarters / 4);
      // After `set`, prom-client prints a series' labels in the order of the latest call.
      const sorted = (text) => text.replace(/(shop=".*"),(kind=".*")}/g, '$2,$1}');
      expect(sorted(`${render()}\n`)).toBe(sorted(await registry.metrics()));
    });
    await fc.assert(agrees, { seed: 1 });
  }
});

test('values that run together are different series', () => {
  const { metric, render } = counterFamily({ ...options, labels: ['a', 'b'] });
  metric.inc({ a: 'x,b:y', b: 'z' });
  metric.inc({ a: 'x', b: 'y,b:z' });
  expect(render().match(/} 1$/gm)).toHaveLength(2);
});

test('bounds are sorted, given once, and spelled as Go spells them', () => {
  const { render } = histogramFamily({ ...options, buckets: [1e6, 1e-8, Infinity, 1, 1] });
  expect(render().match(/(?<=le=")[^"]+/g)).toEqual(['1e-08', '1', '1e+06', '+Inf']);
});

test.each([
  [() => gaugeFamily({ ...options, labels: ['a-b'] }), 'a label cannot be named "a-b"'],
  [() => gaugeFamily({ name: 'orders' }), 'help must say'],
  [() => gaugeFamily(options).metric.set({ shop: 'a' }, 1), 'has no label shop'],
  [() => gaugeFamily(options).metric.set({}, '1'), 'is not a number'],
  [() => counterFamily(options).metric.inc({}, -1), 'cannot grow by -1'],
  [() => histogramFamily({ ...options, labels: ['le'] }), 'keeps the label le'],
  [() => histogramFamily(options).metric.observe({}, NaN), 'not a finite number'],
])('refuses what would spoil a scrape (%#)', (mistake, said) => {
  expect(mistake).toThrow(said);
});
