// Karmada's four policy kinds. Every field that Karmada or its webhook defaults is optional here.

import {
  defineResource,
  type KubernetesObject,
  type LabelSelector,
  type NamespacedMeta,
} from '../../../index.js';
import { overrideSchema, propagationSchema } from './policy-schema.js';

export interface ResourceSelector {
  readonly apiVersion: string;
  readonly kind: string;
  /** Default: a namespaced policy's own, and any for a cluster-scoped policy. */
  readonly namespace?: string;
  /** With a name, `labelSelector` is not looked at. */
  readonly name?: string;
  readonly labelSelector?: LabelSelector;
}

export interface FieldRequirement {
  /** `provider`, `region` or `zone`. */
  readonly key: string;
  /** `In` or `NotIn`. */
  readonly operator: string;
  readonly values?: readonly string[];
}

/** All the parts that are given must hold. */
export interface ClusterAffinity {
  readonly labelSelector?: LabelSelector;
  readonly fieldSelector?: { readonly matchExpressions?: readonly FieldRequirement[] };
  readonly clusterNames?: readonly string[];
  readonly exclude?: readonly string[];
}

export interface NamedAffinity extends ClusterAffinity {
  readonly affinityName: string;
}

export interface AffinityGroup extends NamedAffinity {
  readonly overflowAffinities?: readonly NamedAffinity[];
}

export interface ClusterToleration {
  readonly key?: string;
  /** `Exists` or, by default, `Equal`. */
  readonly operator?: string;
  readonly value?: string;
  readonly effect?: string;
  readonly tolerationSeconds?: number | bigint;
}

export interface SpreadConstraint {
  /** Default `cluster`, unless `spreadByLabel` is given. */
  readonly spreadByField?: 'cluster' | 'region' | 'zone' | 'provider';
  readonly spreadByLabel?: string;
  /** Default 1, also if 0. */
  readonly minGroups?: number;
  readonly maxGroups?: number;
}

export interface ReplicaScheduling {
  /** Default `Divided`. */
  readonly replicaSchedulingType?: 'Duplicated' | 'Divided';
  /** Default `Weighted`. */
  readonly replicaDivisionPreference?: 'Aggregated' | 'Weighted';
  readonly weightPreference?: {
    readonly staticWeightList?: readonly {
      readonly targetCluster: ClusterAffinity;
      readonly weight: number | bigint;
    }[];
    readonly dynamicWeight?: 'AvailableReplicas';
  };
}

export interface PolicyPlacement {
  readonly clusterAffinity?: ClusterAffinity;
  readonly clusterAffinities?: readonly AffinityGroup[];
  readonly clusterTolerations?: readonly ClusterToleration[];
  readonly spreadConstraints?: readonly SpreadConstraint[];
  /** Absent: every member runs all the replicas. */
  readonly replicaScheduling?: ReplicaScheduling;
  readonly workloadAffinity?: {
    readonly affinity?: { readonly groupByLabelKey: string };
    readonly antiAffinity?: { readonly groupByLabelKey: string };
  };
}

interface StatePreservation {
  readonly rules: readonly { readonly aliasLabelName: string; readonly jsonPath: string }[];
}

export interface FailoverBehavior {
  readonly application?: {
    /** Default 300 seconds. */
    readonly decisionConditions: { readonly tolerationSeconds?: number };
    /** Default `Gracefully`. */
    readonly purgeMode?: 'Directly' | 'Gracefully' | 'Never';
    readonly gracePeriodSeconds?: number;
    readonly statePreservation?: StatePreservation;
  };
  readonly cluster?: {
    /** Default `Gracefully`. */
    readonly purgeMode?: 'Directly' | 'Gracefully';
    readonly statePreservation?: StatePreservation;
  };
}

export interface PropagationSpec {
  readonly resourceSelectors: readonly ResourceSelector[];
  readonly placement?: PolicyPlacement;
  /** Default 0. */
  readonly priority?: number;
  /** Default `Never`. */
  readonly preemption?: 'Always' | 'Never';
  /** Default `Abort`. */
  readonly conflictResolution?: 'Abort' | 'Overwrite';
  readonly propagateDeps?: boolean;
  /** Deprecated, and without effect in Karmada. */
  readonly association?: boolean;
  readonly preserveResourcesOnDeletion?: boolean;
  readonly dependentOverrides?: readonly string[];
  readonly activationPreference?: 'Lazy';
  readonly schedulerName?: string;
  readonly schedulePriority?: {
    readonly priorityClassSource: 'KubePriorityClass';
    readonly priorityClassName: string;
  };
  readonly suspension?: {
    readonly dispatching?: boolean;
    readonly dispatchingOnClusters?: { readonly clusterNames?: readonly string[] };
  };
  readonly failover?: FailoverBehavior;
}

export type OverrideOperator = 'add' | 'remove' | 'replace';

export interface ImageOverrider {
  readonly component: 'Registry' | 'Repository' | 'Tag';
  readonly operator: OverrideOperator;
  readonly value?: string;
  readonly predicate?: { readonly path: string };
}

export interface CommandOverrider {
  readonly containerName: string;
  readonly operator: 'add' | 'remove';
  readonly value?: readonly string[];
}

export interface MapOverrider {
  readonly operator: OverrideOperator;
  readonly value: Readonly<Record<string, string>>;
}

export interface SubPatch {
  readonly subPath: string;
  readonly operator: OverrideOperator;
  readonly value?: unknown;
}

export interface FieldOverrider {
  readonly fieldPath: string;
  readonly json?: readonly SubPatch[];
  readonly yaml?: readonly SubPatch[];
}

export interface PlaintextOverrider {
  readonly path: string;
  readonly operator: OverrideOperator;
  readonly value?: unknown;
}

/** They are applied in the order of these fields. */
export interface Overriders {
  readonly imageOverrider?: readonly ImageOverrider[];
  readonly commandOverrider?: readonly CommandOverrider[];
  readonly argsOverrider?: readonly CommandOverrider[];
  readonly labelsOverrider?: readonly MapOverrider[];
  readonly annotationsOverrider?: readonly MapOverrider[];
  readonly fieldOverrider?: readonly FieldOverrider[];
  readonly plaintext?: readonly PlaintextOverrider[];
}

export interface OverrideRule {
  /** Absent: every member. */
  readonly targetCluster?: ClusterAffinity;
  readonly overriders: Overriders;
}

export interface OverrideSpec {
  /** Absent: every object. */
  readonly resourceSelectors?: readonly ResourceSelector[];
  readonly overrideRules?: readonly OverrideRule[];
  /** Deprecated: with `overriders`, a single rule. */
  readonly targetCluster?: ClusterAffinity;
  readonly overriders?: Overriders;
}

export interface PropagationPolicy extends KubernetesObject {
  readonly metadata: NamespacedMeta;
  readonly spec: PropagationSpec;
}

export interface ClusterPropagationPolicy extends KubernetesObject {
  readonly spec: PropagationSpec;
}

export interface OverridePolicy extends KubernetesObject {
  readonly metadata: NamespacedMeta;
  readonly spec: OverrideSpec;
}

export interface ClusterOverridePolicy extends KubernetesObject {
  readonly spec: OverrideSpec;
}

export type AnyPropagationPolicy = PropagationPolicy | ClusterPropagationPolicy;
export type AnyOverridePolicy = OverridePolicy | ClusterOverridePolicy;
export type AnyPolicy = AnyPropagationPolicy | AnyOverridePolicy;

export const policyGroup = 'policy.karmada.io';

// Karmada's CRDs have no status, and ours must be able to stand in for them and they for ours.
const common = { group: policyGroup, version: 'v1alpha1', status: false } as const;

const propagation = {
  ...common,
  spec: propagationSchema,
  printerColumns: [
    { name: 'Conflict-Resolution', type: 'string', jsonPath: '.spec.conflictResolution' },
    { name: 'Priority', type: 'integer', jsonPath: '.spec.priority' },
    { name: 'Age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
  ],
} as const;

export const PropagationPolicy = defineResource<PropagationPolicy>({
  ...propagation,
  kind: 'PropagationPolicy',
  plural: 'propagationpolicies',
  shortNames: ['pp'],
  scope: 'Namespaced',
  description: 'Selects objects of its own namespace, and the members that they go to.',
});

export const ClusterPropagationPolicy = defineResource<ClusterPropagationPolicy>({
  ...propagation,
  kind: 'ClusterPropagationPolicy',
  plural: 'clusterpropagationpolicies',
  shortNames: ['cpp'],
  scope: 'Cluster',
  description: 'Selects objects of any namespace or of none, and the members that they go to.',
});

export const OverridePolicy = defineResource<OverridePolicy>({
  ...common,
  spec: overrideSchema,
  kind: 'OverridePolicy',
  plural: 'overridepolicies',
  shortNames: ['op'],
  scope: 'Namespaced',
  description: "Changes the copies of its own namespace's objects in some members.",
});

export const ClusterOverridePolicy = defineResource<ClusterOverridePolicy>({
  ...common,
  spec: overrideSchema,
  kind: 'ClusterOverridePolicy',
  plural: 'clusteroverridepolicies',
  shortNames: ['cop'],
  scope: 'Cluster',
  description: 'Changes the copies of any objects in some members.',
});

export const policyKinds = [
  PropagationPolicy,
  ClusterPropagationPolicy,
  OverridePolicy,
  ClusterOverridePolicy,
] as const;
