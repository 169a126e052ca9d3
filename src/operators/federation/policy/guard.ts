// A guard is a ValidatingAdmissionPolicy and its binding. The API server enforces it by itself, so it
// holds while the operator is down or serves no webhooks.

import type {
  ValidatingAdmissionPolicy,
  ValidatingAdmissionPolicyBinding,
} from '../../../api/admissionregistration/v1.js';
import type { Manifest } from '../../../yaml.js';

/** Holds a guard's name. kustomize may rename the objects, and leaves their labels. */
export const guardLabel = 'kubeloop.dev/guard';

type PolicySpec = NonNullable<ValidatingAdmissionPolicy['spec']>;
type BindingSpec = NonNullable<ValidatingAdmissionPolicyBinding['spec']>;

export interface Guard {
  readonly name: string;
  readonly policy: Manifest & { readonly spec: PolicySpec };
  readonly binding: Manifest & { readonly spec: BindingSpec };
}

export function guardOf(name: string, spec: PolicySpec, binding?: Partial<BindingSpec>): Guard {
  const policyName = `${name}.kubeloop.dev`;
  // The constraints are one value to server-side apply. Without the server's defaults in them, applying
  // the manifests would conflict with a guard that the operator has created.
  const defaults = {
    matchPolicy: 'Equivalent',
    namespaceSelector: {},
    objectSelector: {},
  } as const;
  const matchConstraints = { ...defaults, ...spec.matchConstraints };
  const common = {
    apiVersion: 'admissionregistration.k8s.io/v1',
    metadata: { name: policyName, labels: { [guardLabel]: name } },
  };
  return {
    name,
    policy: {
      ...common,
      kind: 'ValidatingAdmissionPolicy',
      spec: { failurePolicy: 'Fail', ...spec, matchConstraints },
    },
    binding: {
      ...common,
      kind: 'ValidatingAdmissionPolicyBinding',
      spec: { policyName, validationActions: ['Deny'], ...binding },
    },
  };
}

type Operation = 'CREATE' | 'UPDATE' | 'DELETE';

export function requestsOn(group: string, resources: string[], ...operations: Operation[]) {
  return { apiGroups: [group], apiVersions: ['*'], resources, operations, scope: '*' };
}

/** A CEL expression on one line. */
export function cel(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw(parts, ...values)
    .replace(/\s+/g, ' ')
    .trim();
}

/** A CEL list of texts that need no escapes. */
export function celList(texts: readonly string[]): string {
  return `[${texts.map((it) => `'${it}'`).join(', ')}]`;
}
