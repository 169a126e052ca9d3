import { defineOperator, type Operator } from '../../index.js';
import { PolicyBinding } from './api/binding.js';
import {
  ClusterPropagatedVersion,
  FederatedServiceStatus,
  KubeFedConfig,
  PropagatedVersion,
} from './api/core.js';
import { defaultTypes } from './api/default-types.js';
import { defaultFederatedApi } from './api/federated.js';
import { policyKinds } from './api/policy.js';
import { RolloutRevision } from './api/revision.js';
import { ReplicaSchedulingPreference } from './api/scheduling.js';
import { MemberAgent, Work } from './api/work.js';
import { bindingView } from './binding/member-view.js';
import { boundKindsController } from './control/bound-kinds.js';
import { configController } from './control/config.js';
import { healthController } from './control/health.js';
import { Installation, type FederationOptions } from './control/installation.js';
import { kubeFedClusters } from './control/members.js';
import { policyParts } from './control/policy-parts.js';
import { typesController } from './control/types.js';
import { admissionWebhooks } from './webhooks.js';

const name = 'federation';

const read = ['get', 'list', 'watch'];

/**
 * RBAC for the controllers that `ctx.start` starts, which cannot be derived. `kubeloop fed join`
 * grants the rights in a member.
 */
const rules = [
  {
    apiGroups: [defaultFederatedApi.group, KubeFedConfig.group],
    resources: ['*'],
    verbs: [...read, 'create', 'update', 'patch'],
  },
  {
    apiGroups: [ReplicaSchedulingPreference.group],
    resources: [ReplicaSchedulingPreference.plural],
    verbs: read,
  },
  {
    apiGroups: [RolloutRevision.group],
    resources: [RolloutRevision.plural],
    verbs: ['list', 'create', 'patch', 'delete'],
  },
  // `kubeloop fed join --pull` grants the Secrets beside a member's Works.
  {
    apiGroups: [Work.group],
    resources: [Work.plural],
    verbs: [...read, 'create', 'patch', 'delete'],
  },
  { apiGroups: [MemberAgent.group], resources: [MemberAgent.plural], verbs: ['get', 'patch'] },
  { apiGroups: [''], resources: ['namespaces'], verbs: read },
  { apiGroups: [''], resources: ['events'], verbs: ['create', 'patch'] },
  // The runtime looks for the inventories of each controller that writes, though these store none.
  { apiGroups: [''], resources: ['podtemplates'], verbs: ['list'] },
];

/**
 * The operator that replaces KubeFed's controller manager and admission webhooks.
 *
 * @example
 * ```ts
 * import { run } from 'kubeloop';
 * import { federationOperator } from 'kubeloop/federation';
 *
 * await run(federationOperator({ namespace: 'fleet-system', defaultScope: 'Cluster' }));
 * ```
 */
export function federationOperator(options: FederationOptions = {}): Operator {
  const installation = new Installation(options);
  const { namespace } = installation;
  const parts = options.policies ? policyParts(namespace, options.aggregateStatus) : undefined;
  return defineOperator({
    name,
    controllers: [
      ...[configController, healthController, typesController].map((it) => it(installation)),
      ...(parts ? [boundKindsController(installation, name), ...parts.controllers] : []),
    ],
    clusters: kubeFedClusters(installation),
    webhooks: [...admissionWebhooks(namespace), ...(parts?.webhooks ?? [])],
    memberViews: options.policies ? [bindingView] : [],
    resources: [
      PropagatedVersion,
      ClusterPropagatedVersion,
      FederatedServiceStatus,
      ReplicaSchedulingPreference,
      RolloutRevision,
      Work,
      MemberAgent,
      ...defaultTypes.map(({ federated }) => federated),
      ...(options.policies ? [PolicyBinding, ...policyKinds] : []),
    ],
    rules: [...rules, ...(parts?.rules ?? [])],
  });
}
