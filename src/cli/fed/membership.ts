import { Secret, ServiceAccount } from '../../api/core/v1.js';
import { ClusterRole, ClusterRoleBinding, Role, RoleBinding } from '../../api/rbac/v1.js';
import type { Connection } from '../../client/connection.js';
import { connectionOf } from '../../client/kubeconfig/context.js';
import { loadKubeconfig } from '../../client/kubeconfig/files.js';
import type { Fields } from '../../objects/json.js';
import { isDnsSubdomain } from '../../objects/names.js';
import type { Resource } from '../../objects/resource.js';
import type { ObjectKey, ObjectMeta, PolicyRule } from '../../objects/types.js';
import { lockName } from '../../operators/federation/api/names.js';
import { UsageError } from '../errors.js';
import type { Flags, FlagValues } from '../go-flags.js';
import type { Host } from './host.js';

export const membershipFlags = {
  'cluster-context': { type: 'string', help: "The member's context. Without it, NAME" },
  'host-cluster-name': {
    type: 'string',
    help: "The host's name in the member's account. Without it, the host's context",
  },
} as const satisfies Flags;

interface Planned {
  readonly kind: Resource;
  readonly object: Fields & { readonly metadata: ObjectMeta & ObjectKey };
}

/** The name of the host's account in a member. */
export async function accountOf(
  host: Host,
  name: string,
  flags: FlagValues<typeof membershipFlags>,
): Promise<Required<ObjectKey>> {
  if (!isDnsSubdomain(name))
    throw new UsageError(
      `"${name}" cannot name a cluster; use lower-case letters, digits and dashes, and give its context in --cluster-context`,
    );
  const hostName =
    flags['host-cluster-name'] ||
    host.context ||
    (await loadKubeconfig({ kubeconfig: host.kubeconfig })).currentContext;
  if (isDnsSubdomain(`${name}-${hostName ?? ''}`)) return host.own(`${name}-${hostName}`);
  throw new UsageError(
    `"${hostName ?? ''}" cannot be part of an account's name; give a plain one in --host-cluster-name`,
  );
}

export async function memberConnection(host: Host, context: string): Promise<Connection> {
  return connectionOf(await loadKubeconfig({ kubeconfig: host.kubeconfig }), context);
}

/** The host's account in a member, and its token. */
export function accountObjects(account: Required<ObjectKey>): Planned[] {
  const annotated = (annotations: Record<string, string>) => ({ ...account, annotations });
  return [
    {
      kind: ServiceAccount,
      object: {
        metadata: annotated({ 'kubernetes.io/enforce-mountable-secrets': 'true' }),
        automountServiceAccountToken: false,
      },
    },
    {
      kind: Secret,
      object: {
        metadata: annotated({ 'kubernetes.io/service-account.name': account.name }),
        type: 'kubernetes.io/service-account-token',
      },
    },
  ];
}

/** The account's roles and bindings, in the order in which to create them. */
export function grantsOf(
  account: Required<ObjectKey>,
  { isLimited }: { readonly isLimited: boolean },
): Planned[] {
  const { namespace, name } = account;
  const everything = { apiGroups: ['*'], resources: ['*'], verbs: ['*'] };
  const grant = (key: ObjectKey, ...rules: PolicyRule[]): Planned[] => {
    const [role, binding] = key.namespace ? [Role, RoleBinding] : [ClusterRole, ClusterRoleBinding];
    const roleRef = { apiGroup: role.group, kind: role.kind, name: key.name };
    const subjects = [{ kind: 'ServiceAccount', ...account }];
    return [
      { kind: role, object: { metadata: key, rules } },
      { kind: binding, object: { metadata: key, roleRef, subjects } },
    ];
  };
  return isLimited
    ? [
        ...grant({ namespace, name: `${lockName}:${name}` }, everything),
        ...grant(
          { name: `${lockName}:${namespace}:healthcheck-${name}` },
          { nonResourceURLs: ['/healthz'], verbs: ['get'] },
          { apiGroups: [''], resources: ['nodes'], verbs: ['list'] },
        ),
      ]
    : grant({ name: `${lockName}:${name}` }, everything, {
        nonResourceURLs: ['*'],
        verbs: ['get'],
      });
}
