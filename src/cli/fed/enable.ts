import { formatPlural } from '../../objects/resource.js';
import { stringifyYaml } from '../../objects/yaml.js';
import { defaultFederatedApi, enableType, planType } from '../../operators/federation/tools.js';
import { KubeloopError } from '../../support/errors.js';
import { readObjects } from '../read-objects.js';
import { defineCommand, expectWords } from './command.js';
import { outputFlag } from './flags.js';
import { findKind } from './type-names.js';

/** The fields of kubefedctl's EnableTypeDirective. */
interface Directive {
  readonly type: string;
  readonly targetVersion?: string;
  readonly federatedGroup?: string;
  readonly federatedVersion?: string;
}

export const enable = defineCommand({
  summary: 'turn propagation on for a type',
  usage: 'TYPE | -f FILE',
  example: 'statefulsets.apps',
  flags: {
    filename: { type: 'string', aliases: ['f'], help: 'A file of EnableTypeDirectives' },
    version: { type: 'string', help: "The target's version. Without it, the preferred one" },
    'federated-group': {
      type: 'string',
      default: defaultFederatedApi.group,
      help: "The federated kind's group",
    },
    'federated-version': {
      type: 'string',
      default: defaultFederatedApi.version,
      help: "The federated kind's version",
    },
    output: outputFlag,
  },
  async run({ host }, words, flags) {
    if (flags.filename) expectWords(words);
    const directives = flags.filename
      ? await readDirectives(flags.filename)
      : [{ type: expectWords(words, 'TYPE')[0] }];
    const kinds = await host.client.kinds();
    const plans = [];
    for (const directive of directives) {
      const {
        targetVersion: version = flags.version,
        federatedGroup = flags['federated-group'],
        federatedVersion = flags['federated-version'],
      }: Directive = directive;
      const found = findKind(kinds, directive.type);
      const target = version ? await host.client.kind({ ...found, version }) : found;
      if (!target)
        throw new KubeloopError(`the host does not serve ${formatPlural(found)} in ${version}`);
      plans.push(
        await planType(host, target, { group: federatedGroup, version: federatedVersion }),
      );
    }
    if (flags.output)
      return void process.stdout.write(stringifyYaml(plans.flatMap((it) => [it.crd, it.config])));
    for (const plan of plans) await enableType(host, plan);
  },
});

async function readDirectives(file: string): Promise<Directive[]> {
  return (await readObjects(file)).map(({ kind, metadata: { name }, spec }) => {
    if (kind !== 'EnableTypeDirective' || !name)
      throw new KubeloopError(
        `${file} must hold only EnableTypeDirectives, each named like its type`,
      );
    const fields = ['targetVersion', 'federatedGroup', 'federatedVersion'];
    const given = Object.entries(spec ?? {}).filter(([, value]) => value !== '' && value !== null);
    const wrong = given.find(([key, value]) => !fields.includes(key) || typeof value !== 'string');
    if (!wrong) return { ...Object.fromEntries(given), type: name };
    throw new KubeloopError(
      `${file}: spec.${wrong[0]} of ${name} is not ${fields.join(' or ')}, as text`,
    );
  });
}
