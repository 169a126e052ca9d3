import { StorageClass } from '../../../api/storage/v1.js';
import { isNotInstalled, type KubernetesObject } from '../../../index.js';
import { ReferenceGrant } from '../kinds.js';
import type { Population } from './population.js';
import { isGranted } from './rules.js';

// When an input is missing, these functions say so in an Event. Their reads wake the claim when it appears.

export async function maySeeSource(population: Population): Promise<boolean> {
  const { claim, ctx, options } = population;
  const { namespace, kind, name } = claim.spec!.dataSourceRef!;
  if (!namespace || namespace === claim.metadata.namespace) return true;
  const refuse = (cause: string): false => {
    population.warn(
      'PopulatorDataSourceNotAllowed',
      `cannot use ${kind} ${namespace}/${name}: ${cause}`,
    );
    return false;
  };
  if (!options.crossNamespace)
    return refuse("this populator takes sources only from the claim's own namespace");
  const grants = await unlessNotInstalled(ctx.list(ReferenceGrant, { namespace }));
  if (!grants) return refuse('it needs a ReferenceGrant, and that CRD is not installed');
  return (
    isGranted(claim, grants) ||
    refuse(
      `no ReferenceGrant in ${namespace} allows it to the PersistentVolumeClaims of ${claim.metadata.namespace}`,
    )
  );
}

export function readSource({
  claim,
  ctx,
  options,
}: Population): Promise<KubernetesObject | undefined> {
  const { name, namespace } = claim.spec!.dataSourceRef!;
  const key = options.source.scope === 'Cluster' || !namespace ? name : { namespace, name };
  return unlessNotInstalled(ctx.get(options.source, key));
}

export async function requireSource(population: Population): Promise<KubernetesObject | undefined> {
  const { kind, name, namespace } = population.claim.spec!.dataSourceRef!;
  const where =
    population.options.source.scope === 'Cluster'
      ? ''
      : `${namespace || population.claim.metadata.namespace}/`;
  return (
    (await readSource(population)) ??
    population.warn(
      'PopulatorDataSourceNotFound',
      `waiting for ${kind} ${where}${name} to be created`,
    )
  );
}

/** A claim that names no class has none, and can still be populated. */
export async function requireClass(
  population: Population,
): Promise<{ storageClass?: StorageClass } | undefined> {
  const { spec, metadata } = population.claim;
  const name = spec?.storageClassName;
  if (name === undefined) return {};
  if (name === '') {
    return population.warn(
      'PopulatorStorageClassUnsupported',
      'storageClassName is "", so no volume can be provisioned; create the claim again with a class',
    );
  }
  const storageClass = await population.ctx.get(StorageClass, name);
  if (!storageClass)
    return population.warn(
      'PopulatorStorageClassNotFound',
      `waiting for StorageClass ${name} to be created`,
    );
  const { provisioner } = storageClass;
  if (
    provisioner.startsWith('kubernetes.io/') &&
    !metadata.annotations?.['pv.kubernetes.io/migrated-to']
  ) {
    return population.warn(
      'PopulatorStorageClassUnsupported',
      `StorageClass ${name} has the in-tree provisioner ${provisioner}, which ignores data sources; use a CSI class`,
    );
  }
  return { storageClass };
}

export function unlessNotInstalled<T>(read: Promise<T>): Promise<T | undefined> {
  return read.catch((error: unknown) =>
    isNotInstalled(error) ? undefined : Promise.reject(error),
  );
}
