import { Namespace } from '../../api/core/v1.js';
import type { DiscoveredResource } from '../../client/types.js';
import { sameKind } from '../../objects/resource.js';
import { stringifyYaml } from '../../objects/yaml.js';
import {
  federatedObjectOf,
  federateObjects,
  planFederate,
} from '../../operators/federation/tools.js';
import { UsageError } from '../errors.js';
import { isNamed } from '../kind-names.js';
import { readObjects } from '../read-objects.js';
import { defineCommand, expectWords } from './command.js';
import { namespaceFlag, outputFlag } from './flags.js';
import { findKind } from './type-names.js';

export const federate = defineCommand({
  summary: "make a federated object, placed in every member, of one of the host's",
  usage: 'TYPE NAME | -f FILE',
  example: 'namespace shop --contents --enable-type',
  flags: {
    namespace: namespaceFlag,
    output: outputFlag,
    filename: { type: 'string', aliases: ['f'], help: "Print federated objects for a file's" },
    'enable-type': {
      type: 'boolean',
      default: false,
      aliases: ['t'],
      help: 'Enable types as needed',
    },
    contents: {
      type: 'boolean',
      default: false,
      aliases: ['c'],
      help: "Also a namespace's objects",
    },
    'skip-api-resources': {
      type: 'string',
      aliases: ['s'],
      isList: true,
      help: 'Types or groups that --contents leaves out, with commas between',
    },
  },
  async run({ host }, words, flags) {
    if (flags.filename) {
      expectWords(words);
      const objects = await readObjects(flags.filename);
      return void process.stdout.write(stringifyYaml(objects.map((it) => federatedObjectOf(it))));
    }
    const [typeName, name] = expectWords(words, 'TYPE', 'NAME');
    if (flags.output && flags['enable-type'])
      throw new UsageError('--output changes nothing, so it cannot go with --enable-type');
    const kinds = await host.client.kinds();
    const kind = findKind(kinds, typeName);
    if (flags.contents && !sameKind(kind, Namespace))
      throw new UsageError('--contents is for a namespace');
    const contents = flags.contents
      ? withoutSkipped(kinds, flags['skip-api-resources'])
      : undefined;
    const plan = await planFederate(host, { kind, namespace: flags.namespace, name, contents });
    if (flags.output) process.stdout.write(stringifyYaml(plan.manifests));
    else await federateObjects(host, plan, { enableTypes: flags['enable-type'] });
  },
});

function withoutSkipped(kinds: readonly DiscoveredResource[], list = ''): DiscoveredResource[] {
  const skipped = list
    .split(',')
    .map((it) => it.trim())
    .filter(Boolean);
  return kinds.filter((kind) => !skipped.some((it) => isNamed(kind, it) || kind.group === it));
}
