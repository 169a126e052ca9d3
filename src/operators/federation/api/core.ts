import {
  defineResource,
  type Condition,
  type KubernetesObject,
  type NamespacedMeta,
} from '../../../index.js';
import { conditionsSchema } from '../../shared.js';
import { anyObject, int64, listOf, record, text, time } from './schema.js';

const v1beta1 = { group: 'core.kubefed.io', version: 'v1beta1', scope: 'Namespaced' } as const;
const v1alpha1 = { ...v1beta1, version: 'v1alpha1' } as const;

export interface ClusterCondition {
  readonly type: string;
  readonly status: 'True' | 'False' | 'Unknown';
  readonly reason?: string;
  readonly message?: string;
  readonly lastProbeTime: string;
  readonly lastTransitionTime?: string;
}

export interface KubeFedCluster extends KubernetesObject {
  readonly metadata: NamespacedMeta;
  readonly spec: {
    readonly apiEndpoint: string;
    readonly secretRef: { readonly name: string };
    readonly caBundle?: string;
    readonly disabledTLSValidations?: readonly string[];
    readonly proxyURL?: string;
  };
  readonly status?: {
    readonly conditions?: readonly ClusterCondition[];
    readonly kubernetesVersion?: string;
  };
}

export const KubeFedCluster = defineResource<KubeFedCluster>({
  ...v1beta1,
  kind: 'KubeFedCluster',
  plural: 'kubefedclusters',
  shortNames: ['kfc'],
  description: 'A member cluster: its address, and the Secret that holds its token.',
  spec: record(
    {
      apiEndpoint: text,
      secretRef: record({ name: text }, 'name'),
      caBundle: { ...text, format: 'byte' },
      disabledTLSValidations: listOf(text),
      proxyURL: text,
    },
    'apiEndpoint',
    'secretRef',
  ),
  status: record({
    conditions: listOf(
      record(
        {
          type: text,
          status: text,
          reason: text,
          message: text,
          lastProbeTime: time,
          lastTransitionTime: time,
        },
        'lastProbeTime',
        'status',
        'type',
      ),
    ),
    kubernetesVersion: text,
    region: text,
    zones: listOf(text),
  }),
  printerColumns: [
    { name: 'age', type: 'date', jsonPath: '.metadata.creationTimestamp' },
    { name: 'ready', type: 'string', jsonPath: ".status.conditions[?(@.type=='Ready')].status" },
    { name: 'kubernetes-version', type: 'string', jsonPath: '.status.kubernetesVersion' },
  ],
});

export interface TypeReference {
  readonly group?: string;
  readonly version: string;
  readonly kind: string;
  readonly pluralName: string;
  readonly scope: string;
}

export interface FederatedTypeConfig extends KubernetesObject {
  readonly metadata: NamespacedMeta;
  readonly spec: {
    readonly targetType: TypeReference;
    readonly federatedType: TypeReference;
    readonly statusType?: TypeReference;
    readonly propagation: string;
    readonly statusCollection?: string;
  };
  readonly status?: {
    readonly observedGeneration?: number;
    readonly propagationController?: string;
    readonly statusController?: string;
    readonly conditions?: readonly Condition[];
  };
}

const typeReference = record(
  { group: text, version: text, kind: text, pluralName: text, scope: text },
  'kind',
  'pluralName',
  'scope',
  'version',
);

export const FederatedTypeConfig = defineResource<FederatedTypeConfig>({
  ...v1beta1,
  kind: 'FederatedTypeConfig',
  plural: 'federatedtypeconfigs',
  shortNames: ['ftc'],
  description: 'Pairs a kind in the members with the federated kind that propagates it.',
  spec: record(
    {
      targetType: typeReference,
      federatedType: typeReference,
      statusType: typeReference,
      propagation: text,
      statusCollection: text,
    },
    'federatedType',
    'propagation',
    'targetType',
  ),
  status: record({
    observedGeneration: int64,
    propagationController: text,
    statusController: text,
    conditions: conditionsSchema,
  }),
});

export interface KubeFedConfigSpec {
  readonly scope: string;
  readonly controllerDuration?: {
    readonly availableDelay?: string;
    readonly unavailableDelay?: string;
    readonly cacheSyncTimeout?: string;
  };
  readonly leaderElect?: {
    readonly leaseDuration?: string;
    readonly renewDeadline?: string;
    readonly retryPeriod?: string;
    readonly resourceLock?: string;
  };
  readonly clusterHealthCheck?: {
    readonly period?: string;
    readonly timeout?: string;
    readonly failureThreshold?: number;
    readonly successThreshold?: number;
  };
  readonly syncController?: {
    readonly adoptResources?: string;
    readonly maxConcurrentReconciles?: number;
  };
  readonly statusController?: { readonly maxConcurrentReconciles?: number };
  readonly featureGates?: readonly { readonly name: string; readonly configuration: string }[];
}

export interface KubeFedConfig extends KubernetesObject {
  readonly metadata: NamespacedMeta;
  readonly spec: KubeFedConfigSpec;
  readonly status?: { readonly conditions?: readonly Condition[] };
}

export const KubeFedConfig = defineResource<KubeFedConfig>({
  ...v1beta1,
  kind: 'KubeFedConfig',
  plural: 'kubefedconfigs',
  description: 'The settings of one federation. Only the one named kubefed is read.',
  spec: record(
    {
      scope: text,
      controllerDuration: record({
        availableDelay: text,
        unavailableDelay: text,
        cacheSyncTimeout: text,
      }),
      leaderElect: record({
        leaseDuration: text,
        renewDeadline: text,
        retryPeriod: text,
        resourceLock: text,
      }),
      clusterHealthCheck: record({
        period: text,
        timeout: text,
        failureThreshold: int64,
        successThreshold: int64,
      }),
      syncController: record({ adoptResources: text, maxConcurrentReconciles: int64 }),
      statusController: record({ maxConcurrentReconciles: int64 }),
      featureGates: listOf(record({ name: text, configuration: text }, 'configuration', 'name')),
    },
    'scope',
  ),
  status: record({ conditions: conditionsSchema }),
});

export interface VersionStatus {
  readonly templateVersion: string;
  readonly overridesVersion: string;
  readonly clusterVersions?: readonly { readonly clusterName: string; readonly version: string }[];
}

export interface PropagatedVersion extends KubernetesObject {
  readonly status?: VersionStatus;
}

const versions = {
  ...v1alpha1,
  description: 'What was last written to each member for one federated object.',
  status: record({
    templateVersion: text,
    overridesVersion: text,
    clusterVersions: listOf(record({ clusterName: text, version: text }, 'clusterName', 'version')),
  }),
};

export const PropagatedVersion = defineResource<PropagatedVersion>({
  ...versions,
  kind: 'PropagatedVersion',
  plural: 'propagatedversions',
});

export type ClusterPropagatedVersion = PropagatedVersion;

export const ClusterPropagatedVersion = defineResource<ClusterPropagatedVersion>({
  ...versions,
  kind: 'ClusterPropagatedVersion',
  plural: 'clusterpropagatedversions',
  scope: 'Cluster',
});

export interface FederatedServiceStatus extends KubernetesObject {
  readonly clusterStatus?: readonly { readonly clusterName: string; readonly status: object }[];
}

export const FederatedServiceStatus = defineResource<FederatedServiceStatus>({
  ...v1alpha1,
  kind: 'FederatedServiceStatus',
  plural: 'federatedservicestatuses',
  description: "The status of a FederatedService's copy in each member.",
  fields: {
    clusterStatus: listOf(
      record({ clusterName: text, status: anyObject }, 'clusterName', 'status'),
    ),
  },
  status: false,
});
