import type { Secret } from '../api/core/v1.js';
import { connectionOf } from '../client/kubeconfig/context.js';
import { parseKubeconfig } from '../client/kubeconfig/parse.js';
import type { ClusterSpec, ProviderContext } from '../definition/provider.js';
import { decodeText } from '../objects/text.js';
import { formatKey } from '../objects/types.js';
import { KubeloopError, messageOf } from '../support/errors.js';

/**
 * Whoever can write a Secret controls its kubeconfig, so by default that kubeconfig may neither run
 * programs nor read files where the operator runs.
 */
export interface SecretTrust {
  /** Lets a kubeconfig name a program to run here. Default false. */
  readonly allowExec?: boolean;
  /** Lets a kubeconfig name local files, whose content then goes to its server. Default false. */
  readonly allowFiles?: boolean;
}

export type ConnectionOrDisabled = Pick<ClusterSpec, 'connection' | 'disabled'>;

/** Gives a function that reads the kubeconfig under a key. It parses each version of a Secret once. */
export function kubeconfigReader(
  key: string,
  { allowExec, allowFiles }: SecretTrust,
): (secret: Secret, ctx: ProviderContext) => Promise<ConnectionOrDisabled> {
  const parsed = new WeakMap<Secret, ConnectionOrDisabled>();

  async function parse({ metadata, data = {} }: Secret): Promise<ConnectionOrDisabled> {
    const source = `in Secret ${formatKey(metadata)}`;
    const problem = `cannot use the kubeconfig ${source}`;
    try {
      if (!Object.hasOwn(data, key))
        throw new KubeloopError(`${problem}: it has no key "${key}"; put the kubeconfig there`);
      const text = decodeText(Buffer.from(data[key]!, 'base64'), problem);
      const config = await parseKubeconfig(text, { source, allowExec, allowFiles });
      return { connection: connectionOf(config) };
    } catch (error) {
      return { disabled: messageOf(error) };
    }
  }

  return async (secret, ctx) => {
    const result = parsed.get(secret) ?? (await parse(secret));
    parsed.set(secret, result);
    const { disabled: message } = result;
    if (message)
      ctx.event({ object: secret, type: 'Warning', reason: 'InvalidKubeconfig', message });
    return result;
  };
}
