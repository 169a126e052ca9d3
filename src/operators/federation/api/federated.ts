import {
  defineResource,
  type GroupKind,
  type KubernetesObject,
  type LabelSelector,
  type Resource,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { FederatedTypeConfig, type TypeReference } from './core.js';
import type { OverrideRule } from './policy.js';
import {
  anyObject,
  anything,
  conditionField,
  flag,
  int64,
  listOf,
  mapOf,
  record,
  text,
  time,
} from './schema.js';

export interface Placement {
  readonly clusters?: readonly { readonly name: string }[] | null;
  readonly clusterSelector?: LabelSelector | null;
}

export interface Override {
  /** `add`, `remove` or, by default, `replace`. */
  readonly op?: string;
  readonly path: string;
  readonly value?: unknown;
}

export interface ClusterOverrides {
  readonly clusterName?: string;
  readonly clusterOverrides?: readonly Override[];
}

export interface FederatedSpec {
  readonly template?: Readonly<Record<string, unknown>>;
  readonly placement?: Placement;
  readonly overrides?: readonly ClusterOverrides[];
  readonly retainReplicas?: boolean;
}

/** What a policy adds to the object that it gives the engine. It is never stored. */
export interface BoundSpec extends FederatedSpec {
  /** The UID of the PolicyBinding. */
  readonly binding?: string;
  /** The scheduled replicas, by member. They are set first, and belong to no revision. */
  readonly replicas?: { readonly path: string; readonly byMember: ReadonlyMap<string, number> };
  readonly overrideRules?: readonly OverrideRule[];
}

export interface ClusterEntry {
  readonly name: string;
  /** Absent when the copy is in sync. */
  readonly status?: string;
  readonly remoteStatus?: Readonly<Record<string, unknown>>;
}

export interface FederatedStatus {
  readonly observedGeneration?: number;
  readonly conditions?: readonly {
    readonly type: string;
    readonly status: 'True' | 'False' | 'Unknown';
    readonly reason?: string;
    readonly lastUpdateTime?: string;
    readonly lastTransitionTime?: string;
  }[];
  readonly clusters?: readonly ClusterEntry[];
}

/** An object of any `Federated<Kind>`. */
export interface FederatedObject extends KubernetesObject {
  readonly spec?: FederatedSpec;
  readonly status?: FederatedStatus;
}

export const defaultFederatedApi = { group: 'types.kubefed.io', version: 'v1beta1' };

export interface FederatedKindOptions {
  /** Default `types.kubefed.io`. */
  readonly group?: string;
  /** Default `v1beta1`. */
  readonly version?: string;
  /** The target's short names. Each gets the prefix `f`. */
  readonly shortNames?: readonly string[];
  /** Whether the target has `spec.replicas`, so that `retainReplicas` makes sense. */
  readonly hasReplicas?: boolean;
}

const selector = record({
  matchLabels: mapOf(text),
  matchExpressions: listOf(
    record({ key: text, operator: text, values: listOf(text) }, 'key', 'operator'),
  ),
});

const override = record(
  { op: { ...text, pattern: '^(add|remove|replace)?$' }, path: text, value: anything },
  'path',
);

const specFields = {
  template: anyObject,
  placement: record({
    clusters: listOf(record({ name: text }, 'name')),
    clusterSelector: selector,
  }),
  overrides: listOf(record({ clusterName: text, clusterOverrides: listOf(override) })),
};

const status = record({
  observedGeneration: int64,
  conditions: listOf(
    record(
      { type: text, status: text, reason: text, lastUpdateTime: time, lastTransitionTime: time },
      'type',
      'status',
    ),
  ),
  clusters: listOf(record({ name: text, status: text, remoteStatus: anyObject }, 'name')),
});

const printerColumns = [
  { name: 'Propagated', type: 'string', jsonPath: conditionField('Propagation', 'status') },
  { name: 'Healthy', type: 'string', jsonPath: conditionField('Healthy', 'status') },
  { name: 'Reason', type: 'string', jsonPath: conditionField('Propagation', 'reason') },
  { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
] as const;

export function isNamespaceKind({ group, kind }: { group?: string; kind: string }): boolean {
  return !group && kind === 'Namespace';
}

/**
 * The descriptor, with its CRD's schema, of the federated kind that propagates a target kind.
 *
 * @example
 * ```ts
 * import { createClient } from 'kubeloop';
 * import { ConfigMap } from 'kubeloop/api/core/v1';
 * import { federatedKind } from 'kubeloop/federation';
 *
 * const client = createClient();
 * await client.create(federatedKind(ConfigMap), {
 *   metadata: { namespace: 'shop', name: 'settings' },
 *   spec: { template: { data: { theme: 'dark' } }, placement: { clusters: [{ name: 'east' }] } },
 * });
 * client.close();
 * ```
 */
export function federatedKind(
  target: Resource,
  options: FederatedKindOptions = {},
): Resource<FederatedObject> {
  return defineResource<FederatedObject>({
    group: options.group ?? defaultFederatedApi.group,
    version: options.version ?? defaultFederatedApi.version,
    kind: `Federated${target.kind}`,
    plural: `federated${target.plural}`,
    scope: isNamespaceKind(target) ? 'Namespaced' : target.scope,
    shortNames: options.shortNames?.map((name) => `f${name}`),
    spec: record({ ...specFields, ...(options.hasReplicas && { retainReplicas: flag }) }),
    status,
    printerColumns,
  });
}

export function isSameKind(a: GroupKind, b: GroupKind): boolean {
  return a.group === b.group && a.kind === b.kind;
}

/** Such as `deployments.apps`. It names a target's FederatedTypeConfig, and a custom kind's CRD. */
export function typeNameOf({ group, plural }: { group?: string; plural: string }): string {
  return group ? `${plural}.${group}` : plural;
}

/** The FederatedTypeConfig that turns propagation on for a kind. */
export function typeConfigOf(
  target: Resource,
  federated: Resource,
  namespace: string,
): Manifest & Pick<FederatedTypeConfig, 'spec'> {
  return {
    apiVersion: FederatedTypeConfig.apiVersion,
    kind: FederatedTypeConfig.kind,
    metadata: { name: typeNameOf(target), namespace },
    spec: {
      targetType: referenceTo(target),
      federatedType: referenceTo(federated),
      propagation: 'Enabled',
    },
  };
}

function referenceTo({ group, version, kind, plural, scope }: Resource): TypeReference {
  return { ...(group && { group }), version, kind, pluralName: plural, scope };
}
