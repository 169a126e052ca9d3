import { readLocalFile } from '../../client/local-file.js';
import type { Manifest } from '../../objects/manifests.js';
import { parseObjects } from '../../objects/yaml.js';
import { KubeloopError } from '../../support/errors.js';

/** The objects in a YAML or JSON file. `-` is standard input. */
export async function readObjects(file: string): Promise<Manifest[]> {
  const [path, source] = file === '-' ? ['/dev/stdin', 'standard input'] : [file, file];
  const objects = parseObjects(await readLocalFile(path, 'file'), source);
  if (objects.length === 0) throw new KubeloopError(`${source} holds no object`);
  return objects;
}
