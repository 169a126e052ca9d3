import type { Resource } from '../../objects/resource.js';
import { kindProviderOf, type Step } from '../../operators/workspace-init/tools.js';

/** The kinds of a step's group and version, if those are built into Kubernetes. */
async function builtInKindsOf({ kind: { group, version } }: Step): Promise<Resource[]> {
  const folder = group.split('.')[0] || 'core';
  const module = await import(`../../api/${folder}/${version}.js`).catch(() => ({}));
  return Object.values(module as Record<string, Resource>).filter((it) => it.group === group);
}

/** The scope of a step's kind, as far as it can be known without a server. */
export async function knownScopeOf(step: Step, steps: readonly Step[]): Promise<unknown> {
  const builtIn = (await builtInKindsOf(step)).find(({ kind }) => kind === step.kind.kind);
  return builtIn?.scope ?? kindProviderOf(step, steps)?.scope;
}

export const isOfBuiltInGroup = async (step: Step): Promise<boolean> =>
  (await builtInKindsOf(step)).length > 0;
