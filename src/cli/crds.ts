import { crdsOf, resourcesOf } from '../deploy/crds.js';
import { stringifyYaml } from '../objects/yaml.js';
import { findRunnable } from './load.js';

/** `kubeloop crds`. */
export async function crdsCommand(what: string): Promise<void> {
  const operator = await (await findRunnable(what)).describe({});
  const crds = crdsOf(resourcesOf(operator));
  if (crds.length === 0)
    process.stderr.write(`operator "${operator.name}" defines no kind of its own\n`);
  else process.stdout.write(stringifyYaml(crds));
}
