import type { Client } from '../../client/types.js';
import { desiredObjectOf } from '../../controller/children/apply-plan.js';
import { ownsPath } from '../../objects/field-set.js';
import { field } from '../../objects/json.js';
import type { Manifest } from '../../objects/manifests.js';
import { parseApiVersion } from '../../objects/resource.js';
import { formatKey, type KubernetesObject, type StringMap } from '../../objects/types.js';
import { KubeloopError } from '../../support/errors.js';

/** Plans the write of one object of `-f`, in place of the stored one. */
export async function substitute(
  client: Client,
  manifest: Manifest,
  namespace: string,
): Promise<void> {
  const kind = await client.kind({ ...parseApiVersion(manifest.apiVersion), kind: manifest.kind });
  const { name = '' } = manifest.metadata;
  if (!kind)
    throw new KubeloopError(
      `${manifest.kind} ${formatKey({ ...manifest.metadata, name })} is of a kind that is not installed (${manifest.apiVersion}); install its CRD first`,
    );
  const isNamespaced = kind.scope === 'Namespaced';
  const key = {
    namespace: isNamespaced ? manifest.metadata.namespace || namespace : undefined,
    name,
  };
  const draft = desiredObjectOf(kind, key, manifest as never) as Manifest;
  const stored = name ? await client.get(kind, key) : undefined;
  const options = { fieldManager: 'kubectl', fieldValidation: 'Strict' } as const;
  if (!stored) {
    await client.create(kind, draft, options);
    return;
  }
  const metadata = {
    ...stored.metadata,
    labels: { ...addedByOthers(stored, 'labels'), ...draft.metadata.labels },
    annotations: { ...addedByOthers(stored, 'annotations'), ...draft.metadata.annotations },
  };
  await client.update(kind, { ...draft, metadata }, options);
}

/** Those that controllers have added, as opposed to whoever wrote the object's contents. */
function addedByOthers(stored: KubernetesObject, map: 'labels' | 'annotations'): StringMap {
  const authors = (stored.metadata.managedFields ?? []).filter(({ fieldsV1 = {} }) =>
    Object.keys(fieldsV1).some((it) => it !== 'f:metadata' && it !== 'f:status'),
  );
  const isAuthored = (name: string): boolean =>
    !name.startsWith('kubeloop.dev/') &&
    authors.some(({ fieldsV1 }) => ownsPath(fieldsV1, stored, ['metadata', map, name]));
  const entries = Object.entries((field(stored.metadata, map) ?? {}) as StringMap);
  return Object.fromEntries(entries.filter(([name]) => !isAuthored(name)));
}
