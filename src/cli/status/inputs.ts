import { readLocalFile } from '../../client/local-file.js';
import { parseApiVersion } from '../../objects/resource.js';
import type { MemberRef } from '../../operators/resource-group/tools.js';
import { readStatusRules, type StatusRule } from '../../status.js';
import { KubeloopError } from '../../support/errors.js';
import { labelOf, readManifests } from '../manifest-files.js';

export async function readRules(path: string | undefined): Promise<StatusRule[] | undefined> {
  if (path === undefined) return undefined;
  const { parseYaml } = await import('../../objects/yaml.js');
  return readStatusRules(parseYaml(await readLocalFile(path, 'rule file'), path), path);
}

/** The objects that these files define. */
export async function readRefs(paths: readonly string[], recursive: boolean): Promise<MemberRef[]> {
  if (paths.length === 0) return [];
  const refs: MemberRef[] = [];
  for await (const { source, manifest } of readManifests(paths, recursive)) {
    const { apiVersion, kind, metadata } = manifest;
    const { name, namespace } = metadata;
    if (!name) {
      throw new KubeloopError(
        `${source}: a ${kind} has no metadata.name; pass what "kubectl create -o yaml" or "kubectl kustomize" prints`,
      );
    }
    const { group } = parseApiVersion(apiVersion);
    refs.push({ group, kind, namespace: namespace ?? '', name });
  }
  // Nothing to check must not pass for a success.
  if (refs.length > 0) return refs;
  throw new KubeloopError(`there are no objects in ${paths.map(labelOf).join(', ')}`);
}
