import { randomUUID } from 'node:crypto';
import type { TokenRequest } from '../../api/authentication/v1.js';
import { SubjectAccessReview } from '../../api/authorization/v1.js';
import { Namespace, ServiceAccount } from '../../api/core/v1.js';
import {
  ClusterRole,
  ClusterRoleBinding,
  Role,
  RoleBinding,
  type Subject,
} from '../../api/rbac/v1.js';
import type { CredentialSettings } from '../../client/connection.js';
import type { CallOptions, Client } from '../../client/types.js';
import type { PolicyRule } from '../../objects/types.js';
import { issueCertificate, type KeyPair } from '../../support/certificates.js';
import { KubeloopError } from '../../support/errors.js';
import { fieldManager } from '../install-crds.js';
import { waitUntil } from '../wait.js';

export interface ServiceAccountOptions extends CallOptions {
  readonly name: string;
  /** Made if it is missing. It is also the default namespace of the access that is given. */
  readonly namespace?: string;
  /** What is allowed: in `namespace` if there is one, otherwise everywhere. */
  readonly rules?: readonly PolicyRule[];
  /** What is allowed everywhere, even with a `namespace`. */
  readonly clusterRules?: readonly PolicyRule[];
}

export interface UserOptions extends ServiceAccountOptions {
  readonly groups?: readonly string[];
}

const tokenLifetimeSeconds = 24 * 3600;

/** A client certificate, once the user's rules are in force. */
export async function createUser(
  admin: Client,
  authority: KeyPair,
  options: UserOptions,
): Promise<CredentialSettings> {
  const { name, groups } = options;
  await checkAndMakeNamespace(admin, options);
  await grant(admin, { apiGroup: Role.group, kind: 'User', name }, name, options);
  return issueCertificate(authority, { commonName: name, organizations: groups, usage: 'client' });
}

/** A token of a ServiceAccount, which is made if it is missing, once its rules are in force. */
export async function createServiceAccount(
  admin: Client,
  options: ServiceAccountOptions,
): Promise<CredentialSettings> {
  const { name, namespace = 'default', signal } = options;
  await checkAndMakeNamespace(admin, options);
  const metadata = { namespace, name };
  await admin.apply(ServiceAccount, { metadata }, { fieldManager, signal });
  const user = `system:serviceaccount:${namespace}:${name}`;
  await grant(admin, { kind: 'ServiceAccount', ...metadata }, user, options);
  const body = {
    apiVersion: 'authentication.k8s.io/v1',
    kind: 'TokenRequest',
    spec: { expirationSeconds: tokenLifetimeSeconds },
  };
  const reply = await admin.subresource<TokenRequest>(ServiceAccount, metadata, 'token', {
    body,
    signal,
  });
  return { token: reply.status!.token };
}

async function checkAndMakeNamespace(
  admin: Client,
  { name, namespace, signal }: ServiceAccountOptions,
): Promise<void> {
  if (!name) throw new KubeloopError('a user or ServiceAccount of a test cluster needs a name');
  if (!namespace) return;
  await admin.apply(Namespace, { metadata: { name: namespace } }, { fieldManager, signal });
}

async function grant(
  admin: Client,
  subject: Subject,
  user: string,
  { namespace, rules = [], clusterRules = [], signal }: ServiceAccountOptions,
): Promise<void> {
  const bind = async (given: readonly PolicyRule[], namespace?: string): Promise<void> => {
    if (given.length === 0) return;
    const name = `kubeloop-test-${randomUUID()}`;
    const metadata = { namespace, name };
    // The authorizer learns of new roles a little later. Each role gets a marker rule that no other
    // role has, and is in force once that rule is.
    const marker = { apiGroups: [fieldManager], resources: [name], verbs: ['get'] };
    const role = { metadata, rules: [...given, marker] };
    const roleRef = { apiGroup: Role.group, kind: namespace ? Role.kind : ClusterRole.kind, name };
    const binding = { metadata, roleRef, subjects: [subject] };
    if (namespace) {
      await admin.create(Role, role, { signal });
      await admin.create(RoleBinding, binding, { signal });
    } else {
      await admin.create(ClusterRole, role, { signal });
      await admin.create(ClusterRoleBinding, binding, { signal });
    }
    const resourceAttributes = { namespace, group: fieldManager, resource: name, verb: 'get' };
    const review = { metadata: {}, spec: { user, resourceAttributes } };
    const isInForce = async (): Promise<boolean> =>
      (await admin.create(SubjectAccessReview, review, { signal })).status?.allowed ?? false;
    await waitUntil(`the rules of ${user} to take effect`, isInForce, signal);
  };
  await Promise.all([bind(rules, namespace), bind(clusterRules)]);
}
