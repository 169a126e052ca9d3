// Which members run workloads that may need an object such as a Service or a ConfigMap.

import { defineState, type BaseContext, type ObjectKey } from '../../../index.js';
import { PolicyBinding, type PolicyReference } from '../api/binding.js';

/** `namespace` is absent for the question of a cluster-scoped object, which any workload may need. */
export function needKey(member: string, namespace = '', policy?: PolicyReference): string {
  return [member, namespace, policy?.kind, policy?.name].join('/');
}

/** The values of the bindings' index `workloadsIn`. */
export function needKeysOf({ metadata, spec }: PolicyBinding): string[] {
  if (!spec.schedule.runsPods) return [];
  // The record names a member until the copy is really gone.
  const members = [...spec.schedule.clusters, ...(spec.placedOn ?? [])].map(({ name }) => name);
  return [...new Set(members)].flatMap((name) =>
    [metadata.namespace, ''].flatMap((namespace) => [
      needKey(name, namespace),
      needKey(name, namespace, spec.policy),
    ]),
  );
}

/** For each key, the binding of one workload that was last seen to have it. */
const witnesses = defineState('operator', () => new Map<string, ObjectKey>());

/**
 * Whether any workload has the key. One such workload is followed, and not all, or each that leaves a
 * member would wake every object there.
 */
export async function isNeeded(ctx: BaseContext, key: string): Promise<boolean> {
  const known = ctx.state(witnesses);
  const ref = known.get(key);
  const witness = ref && (await ctx.get(PolicyBinding, ref));
  if (witness && needKeysOf(witness).includes(key)) return true;
  const found = (await ctx.list(PolicyBinding, { index: { workloadsIn: key } })).at(-1)?.metadata;
  if (found) known.set(key, { namespace: found.namespace, name: found.name });
  else known.delete(key);
  return found !== undefined;
}
