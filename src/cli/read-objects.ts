import type { Manifest } from '../objects/manifests.js';
import { KubeloopError } from '../support/errors.js';
import { labelOf, readManifests } from './manifest-files.js';

/** The objects in a file, a folder or, for `-`, on standard input. There is at least one. */
export async function readObjects(path: string): Promise<Manifest[]> {
  const objects: Manifest[] = [];
  for await (const { manifest } of readManifests([path], false)) objects.push(manifest);
  if (objects.length === 0) throw new KubeloopError(`${labelOf(path)} holds no object`);
  return objects;
}
