import { operatorCrds } from '../deploy/crds.js';
import { checkedNamespace } from '../deploy/manifests.js';
import { stringifyYaml } from '../objects/yaml.js';
import { findRunnable } from './load.js';
import { blamingFlags } from './manifests.js';

/** `kubeloop crds`. */
export async function crdsCommand(
  what: string,
  flags: { readonly namespace?: string },
): Promise<void> {
  const operator = await (await findRunnable(what)).describe(flags);
  // Without its conversion webhook, a CRD would lose the fields in which its versions differ.
  const namespace = blamingFlags(() => checkedNamespace(operator, flags));
  const crds = operatorCrds(operator, { namespace });
  if (crds.length === 0)
    process.stderr.write(`operator "${operator.name}" defines no kind of its own\n`);
  else process.stdout.write(stringifyYaml(crds));
}
