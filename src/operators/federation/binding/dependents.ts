// What a dependency takes from the objects that need it, and what is left of that when their copies
// outlive their bindings.

import type { BaseContext, ClusterContext } from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import { kubeloopAnnotations } from '../api/names.js';
import type { AnyPropagationPolicy } from '../api/policy.js';
import { dependencyKinds } from '../policy/dependencies.js';
import { isPreserved, type Dependent } from './bound-object.js';
import { readPolicy } from './claims.js';
import { bindingKeyOf, dependencyOf, keptIn, sortedOnce } from './record.js';
import { dropBinding } from './store.js';

/** The bindings, each with its policy. They are all in one namespace. */
export async function withPolicies(
  hub: Pick<ClusterContext, 'get'>,
  bindings: readonly PolicyBinding[],
): Promise<Dependent[]> {
  const policies = new Map<string, AnyPropagationPolicy | undefined>();
  const dependents: Dependent[] = [];
  for (const binding of bindings) {
    const { metadata, spec } = binding;
    const id = `${spec.policy?.kind}/${spec.policy?.name}`;
    if (!policies.has(id)) policies.set(id, await readPolicy(hub, metadata.namespace, spec.policy));
    dependents.push({ binding, policy: policies.get(id) });
  }
  return dependents;
}

/** Whether the copies of one of these will outlive their template. */
export function isAnyPreserved(dependents: readonly Dependent[]): boolean {
  return dependents.some(
    ({ binding, policy }) => binding.spec.preserve || isPreserved(policy, binding),
  );
}

/** Deletes a binding whose copies stay. What they need stays with them. */
export async function leaveCopies(ctx: BaseContext, binding: PolicyBinding): Promise<void> {
  const { namespace } = binding.metadata;
  const { dependencies = [], placedOn = [] } = binding.spec;
  for (const dependency of dependencies) {
    const kind = dependencyKinds.find((it) => dependency.startsWith(dependencyOf(it, '')));
    if (!kind) continue;
    const name = dependency.slice(dependencyOf(kind, '').length);
    const needed = await ctx.get(PolicyBinding, bindingKeyOf(kind, { namespace, name }, namespace));
    if (!needed) continue;
    const before = keptIn(needed);
    const added = placedOn
      .map((it) => it.name)
      .filter((it) => !before.includes(it) && needed.spec.placedOn?.some((on) => on.name === it));
    if (added.length === 0) continue;
    const annotations = { [kubeloopAnnotations.keptIn]: sortedOnce([...before, ...added]).join() };
    const { resourceVersion } = needed.metadata;
    await ctx.patch(PolicyBinding, needed, { metadata: { resourceVersion, annotations } });
  }
  await dropBinding(ctx, binding);
}
