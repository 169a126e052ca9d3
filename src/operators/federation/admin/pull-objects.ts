// What `kubeloop fed join --pull` creates in the hub and in the member.

import { Namespace, Secret, ServiceAccount } from '../../../api/core/v1.js';
import { Role, RoleBinding } from '../../../api/rbac/v1.js';
import type { ObjectKey, PolicyRule } from '../../../index.js';
import { kubeloopAnnotations } from '../api/names.js';
import { agentName, MemberAgent, pulledEndpoint, Work } from '../api/work.js';
import { agentSecretOf, type AgentSettings } from '../pull/agent-settings.js';
import { heartbeatIntervalOf } from '../pull/heartbeat.js';
import type { AccountObject } from './account.js';

const read = ['get', 'list', 'watch'];

/** All that an agent may do in the hub, and only in its member's namespace. */
const agentRules: PolicyRule[] = [
  { apiGroups: [Work.group], resources: [Work.plural, MemberAgent.plural], verbs: read },
  {
    apiGroups: [Work.group],
    resources: [`${Work.plural}/status`, `${MemberAgent.plural}/status`],
    verbs: ['update', 'patch'],
  },
  { apiGroups: [''], resources: ['secrets'], verbs: ['get'] },
  {
    apiGroups: [''],
    resources: ['serviceaccounts/token'],
    resourceNames: [agentName],
    verbs: ['create'],
  },
];

/**
 * A member's namespace in the hub and what is in it, in the order in which to create them. `operators`
 * names the accounts in the system namespace that the hub's operator runs as.
 */
export function hubObjectsOf(
  system: string,
  namespace: string,
  period: number,
  operators: readonly string[] = ['federation'],
): AccountObject[] {
  const grant = (name: string, accounts: ObjectKey[], rules: PolicyRule[]): AccountObject[] => {
    const subjects = accounts.map((it) => ({ kind: ServiceAccount.kind, ...it }));
    const metadata = { namespace, name };
    const roleRef = { apiGroup: Role.group, kind: Role.kind, name };
    return [
      { kind: Role, object: { metadata, rules } },
      { kind: RoleBinding, object: { metadata, roleRef, subjects } },
    ];
  };
  const account = { namespace, name: agentName };
  const controllers = operators.map((name) => ({ namespace: system, name }));
  const spec = { heartbeatMilliseconds: heartbeatIntervalOf(period) };
  return [
    { kind: Namespace, object: { metadata: { name: namespace } } },
    { kind: ServiceAccount, object: { metadata: account, automountServiceAccountToken: false } },
    ...grant(agentName, [account], agentRules),
    ...grant('federation', controllers, [
      {
        apiGroups: [''],
        resources: ['secrets'],
        verbs: ['get', 'create', 'patch', 'delete'],
      },
    ]),
    { kind: MemberAgent, object: { metadata: account, spec } },
  ];
}

/** The agent's Secret in the member. */
export function credentialOf(system: string, settings: AgentSettings): AccountObject {
  const { annotations, data } = agentSecretOf(settings);
  return {
    kind: Secret,
    object: { metadata: { namespace: system, name: agentName, annotations }, data },
  };
}

/** The parts of a pulled member's KubeFedCluster. The hub takes its identity from no agent. */
export function pulledClusterOf(clusterId: string) {
  return {
    annotations: {
      [kubeloopAnnotations.clusterId]: clusterId,
      [kubeloopAnnotations.clusterIdSource]: pulledEndpoint,
    },
    spec: { apiEndpoint: pulledEndpoint, secretRef: { name: '' } },
  };
}
