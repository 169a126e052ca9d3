import { valueAt } from '../../objects/json.js';
import type { Manifest } from '../../objects/manifests.js';
import type { Resource } from '../../objects/resource.js';
import type { Step } from '../../operators/workspace-init/engine/plan.js';

/** The CRD among the steps that defines this step's kind. */
export function definitionOf({ kind }: Step, steps: readonly Step[]): Manifest | undefined {
  return steps.find(
    ({ manifest }) =>
      manifest.kind === 'CustomResourceDefinition' &&
      valueAt(manifest, ['spec', 'group']) === kind.group &&
      valueAt(manifest, ['spec', 'names', 'kind']) === kind.kind,
  )?.manifest;
}

/** The kinds of a step's group and version, if those are built into Kubernetes. */
async function builtInKindsOf({ kind: { group, version } }: Step): Promise<Resource[]> {
  const folder = group.split('.')[0] || 'core';
  const module = await import(`../../api/${folder}/${version}.js`).catch(() => ({}));
  return Object.values(module as Record<string, Resource>).filter((it) => it.group === group);
}

/** The scope of a step's kind, as far as it can be known without a server. */
export async function knownScopeOf(step: Step, steps: readonly Step[]): Promise<unknown> {
  const builtIn = (await builtInKindsOf(step)).find(({ kind }) => kind === step.kind.kind);
  return builtIn?.scope ?? valueAt(definitionOf(step, steps), ['spec', 'scope']);
}

export const isOfBuiltInGroup = async (step: Step): Promise<boolean> =>
  (await builtInKindsOf(step)).length > 0;

/** The object as it is sent. */
export function manifestToCreate({ manifest, namespace }: Step, scope: unknown): Manifest {
  if (scope === undefined) return manifest;
  const { namespace: _given, ...metadata } = manifest.metadata;
  const isPlaced = scope === 'Namespaced' && namespace;
  return { ...manifest, metadata: isPlaced ? { ...metadata, namespace } : metadata };
}
