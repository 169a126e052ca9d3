// The webhooks of webhooks.md, and a kind with the options of crds.md.
import { ApiError, defineOperator, defineResource } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import {
  defineConversionWebhook,
  defineMutatingWebhook,
  defineValidatingWebhook,
} from 'kubeloop/webhook';
import { z } from 'zod';

const names = { group: 'example.com', kind: 'Disk', plural: 'disks', scope: 'Cluster' } as const;
export const V1 = defineResource({
  ...names,
  version: 'v1',
  served: true,
  spec: z.object({ gigabytes: z.int() }),
});
export const V2 = defineResource({
  ...names,
  version: 'v2',
  storage: true,
  spec: z.object({ megabytes: z.int() }),
});

const port = z.object({ name: z.string(), target: z.union([z.int(), z.string()]) });
export const App = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'App',
  plural: 'apps',
  scope: 'Namespaced',
  singular: 'application',
  shortNames: ['ap'],
  categories: ['all'],
  description: 'An application.',
  deprecated: 'use something else',
  annotations: { team: 'web' },
  verbatim: false,
  spec: z.object({
    image: z.string().describe('The image to run.'),
    replicas: z.int32().min(0).default(1),
    ports: z
      .array(port)
      .meta({ 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': ['name'] }),
  }),
  status: z.object({ replicas: z.int32() }),
  fields: { note: { type: 'string' } },
  validations: [{ rule: 'has(self.spec)' }],
  selectableFields: ['.spec.image'],
  scale: { specReplicasPath: '.spec.replicas', statusReplicasPath: '.status.replicas' },
  printerColumns: [{ name: 'Image', type: 'string', jsonPath: '.spec.image' }],
});

export default defineOperator({
  name: 'policy',
  controllers: [],
  resources: [App],
  rules: [{ apiGroups: [''], resources: ['nodes'], verbs: ['get'] }],
  webhooks: [
    defineMutatingWebhook({
      for: ConfigMap,
      operations: ['CREATE'],
      reinvocationPolicy: 'IfNeeded',
      mutate({ metadata }, { operation, namespace, name, dryRun, user }) {
        const seen = `${operation} ${namespace}/${name} ${dryRun} ${typeof user.username}`;
        metadata.annotations = { ...metadata.annotations, seen };
      },
    }),
    defineValidatingWebhook({
      for: ConfigMap,
      operations: ['CREATE', 'UPDATE', 'DELETE'],
      labels: { checked: 'true' },
      namespaces: ['default'],
      timeout: 20_000,
      async validate({ data }, ctx) {
        if (data?.size === 'large') throw new Error('it is too large');
        if (data?.size === 'medium') ctx.warn('this is the most that is allowed');
        if (
          ctx.operation === 'DELETE' &&
          (await ctx.live.get(ConfigMap, 'lock', { signal: ctx.signal }))
        )
          throw new ApiError('it is locked', { code: 409, reason: 'Conflict' });
        if (ctx.oldObject?.data?.frozen && !ctx.subresource) throw new Error('it is frozen');
      },
    }),
    defineValidatingWebhook({
      for: App,
      path: '/apps',
      subresources: ['status'],
      namespaceLabels: 'tier=free',
      failurePolicy: 'Ignore',
      matchConditions: [],
      validate: (_app, ctx) => ctx.log.debug('allowed'),
    }),
    defineConversionWebhook({
      hub: V2,
      spokes: [
        {
          kind: V1,
          toHub: ({ spec }) => ({ spec: { megabytes: spec.gigabytes * 1000 } }),
          fromHub: ({ spec }) => ({ spec: { gigabytes: Math.ceil(spec.megabytes / 1000) } }),
        },
      ],
    }),
  ],
});
