// What policies have placed in a Namespace, which goes too if a FederatedNamespace deletes that.

import type { Client, ObjectMeta } from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import { kubeloopAnnotations, orphanAnnotation } from '../api/names.js';
import type { Setup } from '../rules/setup.js';
import { codes } from '../rules/status.js';

/** The namespace's bindings. There are none while policies are off. */
export async function readBindings(
  host: Client,
  { hasPolicies }: Pick<Setup, 'hasPolicies'>,
  namespace: string,
): Promise<readonly PolicyBinding[]> {
  return hasPolicies ? host.list(PolicyBinding, { namespace }) : [];
}

/** What a binding asks for its copy in a member, in the annotations of a federated object. */
export function wishesOf(binding: PolicyBinding, member: string): ObjectMeta {
  const { metadata, spec, status } = binding;
  const entry = status?.clusters?.find(({ name }) => name === member);
  return {
    annotations: {
      ...metadata.annotations,
      ...(spec.preserve && { [orphanAnnotation]: 'true' }),
      ...(entry?.status === codes.paused && {
        [kubeloopAnnotations.paused]: 'true',
      }),
    },
  };
}

export function countBoundCopies(bindings: readonly PolicyBinding[]): number {
  return bindings.reduce((sum, { spec }) => sum + (spec.placedOn?.length ?? 0), 0);
}
