import { Deployment, ReplicaSet } from '../../../api/apps/v1.js';
import { Job } from '../../../api/batch/v1.js';
import { ConfigMap, Namespace, Secret, Service, ServiceAccount } from '../../../api/core/v1.js';
import { Ingress } from '../../../api/networking/v1.js';
import { ClusterRole } from '../../../api/rbac/v1.js';
import type { Resource } from '../../../index.js';
import { federatedKind, type FederatedKindOptions } from './federated.js';

const targets: [Resource, FederatedKindOptions?][] = [
  [ClusterRole],
  [ConfigMap, { shortNames: ['cm'] }],
  [Deployment, { shortNames: ['deploy'], hasReplicas: true }],
  [Ingress, { shortNames: ['ing'] }],
  [Job],
  [Namespace, { shortNames: ['ns'] }],
  [ReplicaSet, { shortNames: ['rs'], hasReplicas: true }],
  [Secret],
  [ServiceAccount, { shortNames: ['sa'] }],
  [Service, { shortNames: ['svc'] }],
];

/** The types that an installation starts with. */
export const defaultTypes = targets.map(([target, options]) => ({
  target,
  federated: federatedKind(target, options),
}));
