import type { Manifest } from '../../../yaml.js';
import { isRecord } from '../../shared.js';
import { isBinding, planOf, stepsOf, type Plan, type Step, type Tenant } from '../engine/plan.js';
import type { NamedTemplate } from './templates-in.js';

/** What the controller would create for the tenant. `steps` leaves out the duplicates. */
export function previewPlan(templates: readonly NamedTemplate[], tenant: Tenant): Plan {
  const { steps, duplicates } = planOf(
    templates.flatMap(([source, text]) => stepsOf(source, text, tenant)),
  );
  return { steps: steps.filter((step) => !duplicates.has(step)), duplicates };
}

/** How other steps can make a step's kind exist: a CRD that defines it, or perhaps an APIBinding. */
export function kindProviderOf(
  step: Step,
  steps: readonly Step[],
):
  | { readonly kind: 'CustomResourceDefinition' | 'APIBinding'; readonly scope?: unknown }
  | undefined {
  for (const { manifest } of steps) {
    const { kind, spec } = manifest;
    if (kind !== 'CustomResourceDefinition' || !isRecord(spec) || !isRecord(spec.names)) continue;
    if (spec.group === step.kind.group && spec.names.kind === step.kind.kind)
      return { kind, scope: spec.scope };
  }
  return steps.some(isBinding) && !isBinding(step) ? { kind: 'APIBinding' } : undefined;
}

/** The object as the controller sends it, given its kind's scope. If that is unknown, as it was rendered. */
export function manifestToCreate({ manifest, namespace }: Step, scope: unknown): Manifest {
  if (scope === undefined) return manifest;
  const { namespace: _given, ...metadata } = manifest.metadata;
  const hasNamespace = scope === 'Namespaced' && namespace;
  return { ...manifest, metadata: hasNamespace ? { ...metadata, namespace } : metadata };
}
