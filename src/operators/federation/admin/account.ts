import { Secret, ServiceAccount } from '../../../api/core/v1.js';
import { ClusterRole, ClusterRoleBinding, Role, RoleBinding } from '../../../api/rbac/v1.js';
import type { ObjectKey, ObjectMeta, PolicyRule, Resource } from '../../../index.js';
import { lockName } from '../api/names.js';
import type { Json } from '../rules/json.js';

export interface AccountObject {
  readonly kind: Resource;
  readonly object: Json & { readonly metadata: ObjectMeta & ObjectKey };
}

/** The host's account in a member, and its token. */
export function accountObjects(account: Required<ObjectKey>): AccountObject[] {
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
): AccountObject[] {
  const { namespace, name } = account;
  const everything = { apiGroups: ['*'], resources: ['*'], verbs: ['*'] };
  const grant = (key: ObjectKey, ...rules: PolicyRule[]): AccountObject[] => {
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
