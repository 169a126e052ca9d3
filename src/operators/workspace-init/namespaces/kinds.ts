import { defineResource, type Condition, type LabelSelector } from '../../../index.js';
import { conditionsSchema } from '../../shared.js';
import { sourcesSchema, type Revision, type Target } from '../engine/kinds.js';

export interface NamespaceInitTarget extends Target {
  readonly spec: Target['spec'] & {
    readonly namespaceSelector: LabelSelector;
    /** Also takes in, once, namespaces that are older than the target or already initialized. */
    readonly backfill?: boolean;
    /** Keeps the objects in step with the sources after the release. */
    readonly sync?: boolean;
  };
  readonly status?: {
    readonly observedGeneration?: number;
    /** The target's UID, once namespaces from an upgrade or a restore have been taken over. */
    readonly seenAs?: string;
    readonly pending?: number;
    readonly failed?: number;
    readonly finished?: number;
    /** The first of the failed namespaces, by name. */
    readonly failing?: readonly { readonly namespace: string; readonly message: string }[];
    readonly conditions?: readonly Condition[];
    /** With `sync`: what all namespaces but the canaries get. Very large templates are not stored. */
    readonly synced?: { readonly revision: string } & Partial<Revision>;
    /** With `sync`: an edit that is being tried on a few namespaces. */
    readonly rollout?: {
      /** These two are absent for a moment, if a canary reports just after the rollout's end. */
      readonly revision?: string;
      readonly canaries?: readonly string[];
      /** The revision that each canary has last taken with success. */
      readonly passed?: Readonly<Record<string, string>>;
    };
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

const textMap = { type: 'object', additionalProperties: text };
const clone = {
  type: 'object',
  description: 'A Secret or ConfigMap to copy into the namespace.',
  required: ['kind', 'namespace', 'name'],
  properties: {
    kind: { ...text, enum: ['ConfigMap', 'Secret'] },
    namespace: { ...text, minLength: 1 },
    name: { ...text, minLength: 1 },
  },
};
const sources = {
  ...sourcesSchema,
  items: { type: 'object', properties: { ...sourcesSchema.items.properties, clone } },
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
          matchLabels: textMap,
          matchExpressions: { type: 'array', maxItems: 100, items: requirement },
        },
      },
      sources,
      sync: {
        type: 'boolean',
        description: 'Keeps the objects in step with the sources after the release.',
      },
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
      seenAs: { ...text, description: 'The UID under which the controller has seen this target.' },
      pending: count('Namespaces that are under way, or wait for an object or another target.'),
      failed: count('Namespaces that this target holds back with an error.'),
      finished: count('Namespaces that were released with this target applied.'),
      failing: {
        type: 'array',
        description: 'The first of the failed namespaces, by name.',
        items: { type: 'object', properties: { namespace: text, message: text } },
      },
      conditions: conditionsSchema,
      synced: {
        type: 'object',
        description: 'With sync: what all namespaces but the canaries get.',
        properties: { revision: text, sources, templates: textMap },
      },
      rollout: {
        type: 'object',
        description: 'With sync: an edit that is being tried on a few namespaces.',
        properties: { revision: text, canaries: { type: 'array', items: text }, passed: textMap },
      },
    },
  },
  printerColumns: [
    { name: 'Pending', type: 'integer', jsonPath: '.status.pending' },
    { name: 'Failed', type: 'integer', jsonPath: '.status.failed' },
    { name: 'Finished', type: 'integer', jsonPath: '.status.finished' },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
});
