// kustomize and Helm put a prefix or a suffix on the names of an installation's objects. Neither
// tells the operator, but its ServiceAccount is renamed like the rest, and the server knows that name.
import { Service } from '../../api/core/v1.js';
import { isForbidden, isNotFound, isNotInstalled } from '../../client/errors.js';
import type { CallOptions, Client } from '../../client/types.js';
import { valueAt } from '../../objects/json.js';
import { formatKey, type KubernetesObject, type ObjectKey } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';
import { webhookNames } from '../names.js';
import { ownUser } from '../own-user.js';

export interface Renamed {
  readonly configuration: string;
  readonly service: string;
}

/** The names that the installation has if it was renamed as the operator's account was. */
export async function findRenamed(
  operator: string,
  client: Client,
  options: CallOptions,
): Promise<Renamed | undefined> {
  const user = await ownUser(client, options).catch((error: unknown) => {
    // Servers before 1.28 have no such review.
    if (isNotFound(error) || isNotInstalled(error) || isForbidden(error)) return undefined;
    throw error;
  });
  const [, account = ''] = /^system:serviceaccount:[^:]+:(.+)$/.exec(user?.username ?? '') ?? [];
  const at = account.lastIndexOf(operator);
  if (at < 0 || account === operator) return undefined;
  const [prefix, suffix] = [account.slice(0, at), account.slice(at + operator.length)];
  return { configuration: account, service: prefix + webhookNames(operator).service + suffix };
}

/** Throws if the CRD calls a Service by the name that it had before the renaming. kustomize leaves it so by default. */
export async function checkConversionFollows(
  crd: KubernetesObject,
  original: Required<ObjectKey>,
  renamed: Renamed,
  { client, signal }: { readonly client: Client; readonly signal: AbortSignal },
): Promise<void> {
  const called = valueAt(crd, ['spec', 'conversion', 'webhook', 'clientConfig', 'service']);
  if (!called || formatKey(called as ObjectKey) !== formatKey(original)) return;
  try {
    if (await client.get(Service, original, { signal })) return;
  } catch (error) {
    if (isForbidden(error)) return;
    throw error;
  }
  throw new KubeloopError(
    `CRD ${crd.metadata.name} calls the Service ${formatKey(original)}, which does not exist; it should call ${renamed.service}. In kustomize, add a nameReference from Service to spec/conversion/webhook/clientConfig/service/name of CustomResourceDefinition`,
  );
}
