import { defineResource, type KubernetesObject } from '../../../index.js';

export const initialization = {
  group: 'initialization.kcp.io',
  version: 'v1alpha1',
  scope: 'Cluster',
  status: false,
} as const;

export interface InitTemplate extends KubernetesObject {
  readonly spec: { readonly template: string };
}

export const InitTemplate = defineResource<InitTemplate>({
  ...initialization,
  kind: 'InitTemplate',
  plural: 'inittemplates',
  description: 'Objects to create for each new tenant.',
  spec: {
    type: 'object',
    required: ['template'],
    properties: {
      template: { type: 'string', description: 'A Go template that gives manifests.' },
    },
  },
});

export interface CloneSource {
  readonly kind: 'ConfigMap' | 'Secret';
  readonly namespace: string;
  readonly name: string;
}

export interface Source {
  readonly template?: { readonly name: string };
  /** For a NamespaceInitTarget only. */
  readonly clone?: CloneSource;
}

/** What both kinds of target have. */
export interface Target extends KubernetesObject {
  readonly spec: { readonly sources: readonly Source[] };
}

/** A target's sources at one time, with the text of each of its templates that existed. */
export interface Revision {
  readonly sources: readonly Source[];
  readonly templates: Readonly<Record<string, string>>;
}

export const sourcesSchema = {
  type: 'array',
  description: 'Where the objects come from, in order.',
  items: {
    type: 'object',
    properties: {
      template: {
        type: 'object',
        required: ['name'],
        properties: { name: { type: 'string', description: 'The name of an InitTemplate.' } },
      },
    },
  },
};
