import { defineResource, type KubernetesObject, type NamespacedMeta } from '../../index.js';
import type { Condition } from '../../status.js';

export interface SubgroupRef {
  readonly namespace: string;
  readonly name: string;
}

/** `group` is empty for the core group, and `namespace` for cluster scope. */
export interface MemberRef extends SubgroupRef {
  readonly group: string;
  readonly kind: string;
}

export interface SubgroupStatus extends SubgroupRef {
  readonly status: string;
  readonly conditions?: readonly Condition[];
}

export interface MemberStatus extends MemberRef, SubgroupStatus {
  readonly sourceHash?: string;
  /** Written by an applier, as is `actuation`. */
  readonly strategy?: string;
  readonly actuation?: string;
  readonly reconcile?: string;
}

interface GroupStatus {
  readonly observedGeneration?: number;
  readonly resourceStatuses?: readonly MemberStatus[];
  readonly subgroupStatuses?: readonly SubgroupStatus[];
  readonly conditions?: readonly Condition[];
}

export interface ResourceGroup extends KubernetesObject {
  readonly metadata: NamespacedMeta;
  readonly spec?: {
    readonly resources?: readonly MemberRef[];
    readonly subgroups?: readonly SubgroupRef[];
    readonly descriptor?: {
      readonly type?: string;
      readonly revision?: string;
      readonly description?: string;
      readonly links?: readonly { readonly description: string; readonly url: string }[];
    };
  };
  readonly status?: GroupStatus;
}

// JSON Schema, since zod is an optional dependency.
const strings = (names: readonly string[]): object =>
  Object.fromEntries(names.map((name) => [name, { type: 'string' }]));

const listOf = (description: string, required: readonly string[], optional: object = {}) => ({
  type: 'array',
  description,
  items: { type: 'object', required, properties: { ...strings(required), ...optional } },
});

const conditions = listOf('Details of the state.', ['status', 'type'], {
  ...strings(['message', 'reason']),
  lastTransitionTime: { type: 'string', format: 'date-time' },
});

const identity = ['group', 'kind', 'name', 'namespace'];

export const ResourceGroup = defineResource<ResourceGroup>({
  group: 'kpt.dev',
  version: 'v1alpha1',
  kind: 'ResourceGroup',
  plural: 'resourcegroups',
  scope: 'Namespaced',
  description: 'A list of objects, with the health of each.',
  verbatim: true,
  printerColumns: [
    { name: 'Reconciling', type: 'string', jsonPath: '.status.conditions[0].status' },
    { name: 'Stalled', type: 'string', jsonPath: '.status.conditions[1].status' },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
  spec: {
    type: 'object',
    properties: {
      resources: listOf('The members. Write "" for the core group and for no namespace.', identity),
      subgroups: listOf('Other ResourceGroups that are part of this one.', ['name', 'namespace']),
      descriptor: {
        type: 'object',
        description: 'Notes for people and tools. The controller ignores them.',
        properties: {
          ...strings(['description', 'revision', 'type']),
          links: listOf('Where to read more.', ['description', 'url']),
        },
      },
    },
  },
  status: {
    type: 'object',
    properties: {
      observedGeneration: { type: 'integer', format: 'int64', default: 0 },
      resourceStatuses: listOf('One entry for each member.', [...identity, 'status'], {
        ...strings(['actuation', 'reconcile', 'sourceHash', 'strategy']),
        conditions,
      }),
      subgroupStatuses: listOf('One entry for each subgroup.', ['name', 'namespace', 'status'], {
        conditions,
      }),
      conditions,
    },
  },
});
