import { loadKubeconfig } from '../../client/kubeconfig/files.js';
import { isDnsSubdomain } from '../../objects/names.js';
import { UsageError } from '../errors.js';
import type { Flags, FlagValues } from '../go-flags.js';
import type { Connections } from './connections.js';

export const membershipFlags = {
  'cluster-context': { type: 'string', help: "The member's context. Without it, NAME" },
  'host-cluster-name': {
    type: 'string',
    help: "The host's name in the member's account. Without it, the host's context",
  },
} as const satisfies Flags;

/** The name of the host's account in a member. */
export async function accountOf(
  { kubeconfig, context }: Connections,
  name: string,
  flags: FlagValues<typeof membershipFlags>,
): Promise<string> {
  if (!isDnsSubdomain(name))
    throw new UsageError(
      `"${name}" cannot name a cluster; use lower-case letters, digits and dashes, and give its context in --cluster-context`,
    );
  const hostName =
    flags['host-cluster-name'] || context || (await loadKubeconfig({ kubeconfig })).currentContext;
  if (isDnsSubdomain(`${name}-${hostName ?? ''}`)) return `${name}-${hostName}`;
  throw new UsageError(
    `"${hostName ?? ''}" cannot be part of an account's name; give a plain one in --host-cluster-name`,
  );
}
