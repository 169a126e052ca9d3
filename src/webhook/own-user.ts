import type { SelfSubjectReview } from '../api/authentication/v1.js';
import type { CallOptions, Client } from '../client/types.js';
import type { UserInfo } from './types.js';

export type User = Pick<UserInfo, 'username' | 'uid'>;

/** Who the server takes the client for, or `undefined` if it is anonymous. */
export async function ownUser(client: Client, options?: CallOptions): Promise<User | undefined> {
  const apiVersion = 'authentication.k8s.io/v1';
  const { status } = await client.request<SelfSubjectReview>(
    `/apis/${apiVersion}/selfsubjectreviews`,
    { ...options, method: 'POST', body: { apiVersion, kind: 'SelfSubjectReview' } },
  );
  const { username, uid } = status?.userInfo ?? {};
  return username && username !== 'system:anonymous' ? { username, uid } : undefined;
}
