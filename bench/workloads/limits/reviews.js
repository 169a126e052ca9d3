// Webhook reviews at the limits, and the operator that answers them.
import { createLogger, defineOperator, defineResource, run } from 'kubeloop';
import { defineConversionWebhook, defineMutatingWebhook } from 'kubeloop/webhook';
import { z } from 'zod';

const names = { group: 'example.com', kind: 'Disk', plural: 'disks', scope: 'Cluster' };
const hub = defineResource({ ...names, version: 'v2', storage: true, spec: z.object({}) });
const spoke = defineResource({ ...names, version: 'v1', spec: z.object({}) });
const mutate = async (disk) => {
  await new Promise((resolve) => setTimeout(resolve, 100));
  disk.metadata.labels = { seen: 'true' };
};
export const operator = defineOperator({
  name: 'limits',
  controllers: [],
  webhooks: [
    defineMutatingWebhook({ for: hub, path: '/admit', timeout: 30_000, mutate }),
    defineConversionWebhook({
      hub,
      spokes: [{ kind: spoke, toHub: () => ({}), fromHub: () => ({}) }],
    }),
  ],
});

export function serve(options) {
  return new Promise((resolve, reject) => {
    const write = (line) => line.includes('Serving webhook server') && resolve();
    run(operator, { ...options, log: createLogger({ output: { write } }) }).catch(reject);
  });
}

const MiB = 2 ** 20;
const list = (count, item) => `[${`${item},`.repeat(count - 1)}${item}]`;
const distinct = (count) => `[${Array.from({ length: count }, (_, n) => `{"k${n}":1}`).join()}]`;
const deep = '['.repeat(9000) + ']'.repeat(9000);
const disk = (spec) =>
  `{"apiVersion":"example.com/v2","kind":"Disk","metadata":{"name":"a"},"spec":${spec}}`;
const admit = (spec, ...rest) => [
  '/admit',
  () =>
    `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE","object":${disk(spec())}}}`,
  ...rest,
];
const convert = (objects, ...rest) => [
  '/convert',
  () => `{"request":{"uid":"1","desiredAPIVersion":"example.com/v1","objects":${objects()}}}`,
  ...rest,
];

export const refusedReviews = {
  'admission, size': admit(() => `"${'x'.repeat(7 * MiB)}"`, /smaller than 7 MiB/),
  'admission, values': admit(() => list(2e6, '{}'), /Disk a has more than 500000 values/),
  'admission, depth': admit(() => deep, /Disk a nests more than 1000/),
  'conversion, size': convert(() => `"${'x'.repeat(256 * MiB)}"`, /smaller than 256 MiB/),
  'conversion, objects': convert(() => list(1e7, '{}'), /more than 500000 values/),
  'conversion, size of one': convert(() => `[${disk(`["${'x'.repeat(30 * MiB)}"]`)}]`, /7 MiB/),
  'conversion, values of one': convert(() => `[${disk(list(1e7, '{}'))}]`, /Disk a has more/),
  'conversion, depth': convert(() => `[${disk(deep)}]`, /Disk a nests more than 1000/),
};

export const acceptedReviews = {
  'admission, 6 at once with 498,000 values': admit(() => distinct(249_000), /"allowed":true/, 6),
  'admission, 400,000 64-bit integers': admit(() => list(4e5, 2n ** 53n + 1n), /"allowed":true/),
  'conversion, 498,000 values in one': convert(() => `[${disk(distinct(249_000))}]`, /Success/),
  'conversion, 490,000 objects': convert(() => list(490_000, disk('{}')), /Success/),
  'conversion, 250 MiB': convert(
    () => list(25_000, disk(list(250, `"${'x'.repeat(38)}"`))),
    /Success/,
  ),
};
