import {
  defineResource,
  type Condition,
  type KubernetesObject,
  type NamespacedMeta,
} from '../../../index.js';
import { conditionsSchema } from '../../shared.js';
import { flag, int32, int64, mapOf, record, text } from './schema.js';

export interface ClusterPreference {
  /** Default 0. */
  readonly minReplicas?: number | bigint;
  /** Default: no limit. */
  readonly maxReplicas?: number | bigint;
  /** Default 0. */
  readonly weight?: number | bigint;
}

export interface ReplicaPreferences {
  readonly totalReplicas: number;
  /** Whether running replicas are moved to fit the weights. Default false. */
  readonly rebalance?: boolean;
  /** By cluster name, or `*` for the others. Absent or empty: equal weights. */
  readonly clusters?: Readonly<Record<string, ClusterPreference>>;
}

export interface ReplicaSchedulingPreference extends KubernetesObject {
  readonly metadata: NamespacedMeta;
  readonly spec?: ReplicaPreferences & {
    readonly targetKind: string;
    readonly intersectWithClusterSelector?: boolean;
  };
  readonly status?: { readonly conditions?: readonly Condition[] };
}

export const ReplicaSchedulingPreference = defineResource<ReplicaSchedulingPreference>({
  group: 'scheduling.kubefed.io',
  version: 'v1alpha1',
  kind: 'ReplicaSchedulingPreference',
  plural: 'replicaschedulingpreferences',
  scope: 'Namespaced',
  shortNames: ['rsp'],
  description: 'Divides the replicas of the federated object of the same name among the members.',
  spec: record(
    {
      targetKind: text,
      totalReplicas: int32,
      rebalance: flag,
      intersectWithClusterSelector: flag,
      clusters: mapOf(record({ minReplicas: int64, maxReplicas: int64, weight: int64 })),
    },
    'targetKind',
    'totalReplicas',
  ),
  status: record({ conditions: conditionsSchema }),
});

export const schedulableKinds = ['FederatedDeployment', 'FederatedReplicaSet'];
