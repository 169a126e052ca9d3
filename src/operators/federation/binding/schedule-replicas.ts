import { CustomResourceDefinition } from '../../../api/apiextensions/v1.js';
import type { BaseContext, Resource, UseEntry } from '../../../index.js';
import { typeNameOf } from '../api/federated.js';
import { pointerOf } from '../rules/json.js';
import { isCustomKind } from '../rules/kinds.js';
import { isScaledBuiltIn } from '../schedule/workload.js';

/** What {@link replicasPathOf} reads. Schemas are large, so the cache keeps only the subresources. */
export const replicasUses: UseEntry<CustomResourceDefinition>[] = [
  {
    kind: CustomResourceDefinition,
    clusters: 'hub',
    transform: ({ spec }) => ({
      spec: { versions: spec.versions.map(({ name, subresources }) => ({ name, subresources })) },
    }),
  },
];

/** Where objects of a kind state their replicas, as a JSON pointer. */
export async function replicasPathOf(
  ctx: Pick<BaseContext, 'get'>,
  kind: Resource,
): Promise<string | undefined> {
  if (isScaledBuiltIn(kind)) return '/spec/replicas';
  if (!isCustomKind(kind)) return undefined;
  const crd = await ctx.get(CustomResourceDefinition, typeNameOf(kind));
  const version = crd?.spec.versions.find(({ name }) => name === kind.version);
  const path = version?.subresources?.scale?.specReplicasPath;
  return path === undefined ? undefined : pointerOf(path.split('.').slice(1));
}
