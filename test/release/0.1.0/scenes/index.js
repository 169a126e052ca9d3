// Each scene runs an operator up to a chosen moment, and has the recorder save what is stored then.
import {
  FederatedTypeConfig,
  federationOperator,
  KubeFedCluster,
  KubeFedConfig,
} from 'kubeloop/federation';
import { dataSourceValidatorOperator, HttpSource, PodSource, S3Source } from 'kubeloop/populator';
import { ResourceGroup } from 'kubeloop/resource-group';
import { startCluster } from 'kubeloop/testing';
import { InitTemplate, NamespaceInitTarget } from 'kubeloop/workspace-init';
import { Bundle, children, Site } from './children.js';
import { federation } from './federation.js';
import { Approval, namespaceInit, workspaceInit } from './initialization.js';
import { leaderElection, sharding } from './leases.js';
import { populator } from './populator.js';
import { resourceGroup } from './resource-group.js';
import { webhooks } from './webhooks.js';

export const scenes = {
  children,
  'leader-election': leaderElection,
  sharding,
  webhooks,
  federation,
  'namespace-init': namespaceInit,
  'workspace-init': workspaceInit,
  populator,
  'resource-group': resourceGroup,
};

/** The two clusters that all scenes share, for recording and for restoring. */
export async function startClusters({ recording = false } = {}) {
  const controllers = [
    'garbage-collector-controller',
    'persistentvolume-protection-controller',
    'persistentvolumeclaim-protection-controller',
    // It would act on a claim and its volume in the moment when only one of them is restored.
    ...(recording ? ['persistentvolume-binder-controller'] : []),
  ];
  const crds = [
    Site,
    Bundle,
    Approval,
    InitTemplate,
    NamespaceInitTarget,
    ResourceGroup,
    HttpSource,
    PodSource,
    S3Source,
    KubeFedConfig,
    KubeFedCluster,
    FederatedTypeConfig,
    ...federationOperator().resources,
  ];
  const starts = await Promise.allSettled([
    startCluster({ crds, controllers, operator: dataSourceValidatorOperator() }),
    startCluster(),
  ]);
  const [hub, east] = starts.map(({ value }) => value);
  if (hub && east) return { hub, east };
  await Promise.all([hub?.stop(), east?.stop()]);
  throw starts.find(({ reason }) => reason).reason;
}
