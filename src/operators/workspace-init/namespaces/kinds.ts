import { defineResource, type Condition, type LabelSelector } from '../../../index.js';
import { conditionsSchema } from '../../shared.js';
import { sourcesSchema, type Target } from '../engine/kinds.js';

export interface NamespaceInitTarget extends Target {
  readonly spec: Target['spec'] & {
    readonly namespaceSelector: LabelSelector;
    /** Also takes in, once, namespaces that are older than the target or already initialized. */
    readonly backfill?: boolean;
  };
  readonly status?: {
    readonly observedGeneration?: number;
    readonly pending?: number;
    readonly failed?: number;
    readonly finished?: number;
    /** The first of the failed namespaces, by name. */
    readonly failing?: readonly { readonly namespace: string; readonly message: string }[];
    readonly conditions?: readonly Condition[];
  };
}

const text = { type: 'string' };
const count = (description: string) => ({ type: 'integer', description });

const withValues = { enum: ['In', 'NotIn'] };
const requirement = {
  type: 'object',
  required: ['key', 'operator'],
  properties: {
    key: text,
    operator: { ...text, enum: ['In', 'NotIn', 'Exists', 'DoesNotExist'] },
    values: { type: 'array', items: text },
  },
  // In and NotIn need values, and the others take none. Each rule stands alone, so that
  // the server's message blames the values.
  allOf: [
    {
      anyOf: [
        { required: ['values'], properties: { operator: withValues, values: { minItems: 1 } } },
        { properties: { operator: { enum: ['Exists', 'DoesNotExist'] } } },
      ],
    },
    {
      anyOf: [
        { properties: { values: { maxItems: 0 } } },
        { properties: { operator: withValues } },
      ],
    },
  ],
};

export const NamespaceInitTarget = defineResource<NamespaceInitTarget>({
  group: 'kubeloop.dev',
  version: 'v1alpha1',
  kind: 'NamespaceInitTarget',
  plural: 'namespaceinittargets',
  scope: 'Cluster',
  description: 'Fills new namespaces from InitTemplates.',
  spec: {
    type: 'object',
    required: ['namespaceSelector', 'sources'],
    properties: {
      namespaceSelector: {
        type: 'object',
        description: 'The namespaces that it applies to. An empty selector matches all.',
        'x-kubernetes-map-type': 'atomic',
        properties: {
          matchLabels: { type: 'object', additionalProperties: text },
          matchExpressions: { type: 'array', maxItems: 100, items: requirement },
        },
      },
      sources: sourcesSchema,
      backfill: {
        type: 'boolean',
        description: 'Also takes in, once, namespaces that are older or already initialized.',
      },
    },
  },
  status: {
    type: 'object',
    properties: {
      observedGeneration: { type: 'integer', format: 'int64' },
      pending: count('Namespaces that are under way, or wait for an object or another target.'),
      failed: count('Namespaces that this target holds back with an error.'),
      finished: count('Namespaces that were released with this target applied.'),
      failing: {
        type: 'array',
        description: 'The first of the failed namespaces, by name.',
        items: { type: 'object', properties: { namespace: text, message: text } },
      },
      conditions: conditionsSchema,
    },
  },
  printerColumns: [
    { name: 'Pending', type: 'integer', jsonPath: '.status.pending' },
    { name: 'Failed', type: 'integer', jsonPath: '.status.failed' },
    { name: 'Finished', type: 'integer', jsonPath: '.status.finished' },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
});
