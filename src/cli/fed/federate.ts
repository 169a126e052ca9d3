import { isAlreadyExists } from '../../client/errors.js';
import type { DiscoveredResource } from '../../client/types.js';
import { formatPlural, sameKind } from '../../objects/resource.js';
import type { UnknownObject } from '../../objects/types.js';
import { stringifyYaml } from '../../objects/yaml.js';
import { isNamespaceKind } from '../../operators/federation/api/federated.js';
import { federate as federatedFrom, isDerived } from '../../operators/federation/rules/federate.js';
import type { FederatedType } from '../../operators/federation/rules/type-config.js';
import { KubeloopError } from '../../support/errors.js';
import { UsageError } from '../errors.js';
import { readObjects } from '../read-objects.js';
import { defineCommand, expectWords, namespaceFlag, note, outputFlag } from './command.js';
import { enableType, planType } from './enable.js';
import { subjectOf, type Host } from './host.js';
import { findKind, isNamed } from './type-names.js';

interface Batch {
  readonly kind: DiscoveredResource;
  readonly objects: readonly UnknownObject[];
}

const neverFederated = ['endpoints', 'endpointslices.discovery.k8s.io', 'events', 'extensions'];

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
  async run(host, words, flags) {
    if (flags.filename) {
      expectWords(words);
      const objects = await readObjects(flags.filename);
      return void process.stdout.write(stringifyYaml(objects.map((it) => federatedFrom(it))));
    }
    const [typeName, name] = expectWords(words, 'TYPE', 'NAME');
    if (flags.output && flags['enable-type'])
      throw new UsageError('--output changes nothing, so it cannot go with --enable-type');
    const [kinds, types] = await Promise.all([host.client.kinds(), host.types()]);
    const typeOf = (kind: DiscoveredResource) => types.find(({ target }) => sameKind(target, kind));
    // A template must be in the version that is propagated.
    const served = (kind: DiscoveredResource) => typeOf(kind)?.target ?? kind;

    const kind = findKind(kinds, typeName);
    if (isFederation(kind, types))
      throw new KubeloopError(`${kind.kind} is part of the federation itself`);
    if (flags.contents && !isNamespaceKind(kind))
      throw new UsageError('--contents is for a namespace');
    const object = await host.require(served(kind), { namespace: flags.namespace, name });
    const batches: Batch[] = [{ kind, objects: [object] }];
    const skipped = [...neverFederated, ...(flags['skip-api-resources']?.split(',') ?? [])];
    for (const other of flags.contents ? kinds : []) {
      const isSkipped = skipped.some(
        (it) => it.trim() && (isNamed(other, it.trim()) || other.group === it.trim()),
      );
      const isStored = ['list', 'create'].every((verb) => other.verbs.includes(verb));
      if (other.scope !== 'Namespaced' || !isStored || isSkipped || isFederation(other, types))
        continue;
      const listed = await host.client.list(served(other), { namespace: name });
      const objects = listed.filter((it) => !isDerived(it));
      if (objects.length > 0) batches.push({ kind: other, objects });
    }

    if (flags.output) {
      const all = batches.flatMap((batch) =>
        batch.objects.map((it) => federatedFrom(it, typeOf(batch.kind)?.federated)),
      );
      return void process.stdout.write(stringifyYaml(all));
    }
    const missing = batches.filter((it) => !typeOf(it.kind)).map((it) => formatPlural(it.kind));
    if (missing.length > 0 && !flags['enable-type']) {
      throw new KubeloopError(
        `not enabled: ${missing.join(', ')}; pass --enable-type${flags.contents ? ', or --skip-api-resources' : ''}`,
      );
    }
    for (const batch of batches) await create(host, batch, typeOf(batch.kind), flags.contents);
  },
});

function isFederation(kind: DiscoveredResource, types: readonly FederatedType[]): boolean {
  return (
    kind.group.endsWith('.kubefed.io') || types.some(({ federated }) => sameKind(federated, kind))
  );
}

async function create(
  host: Host,
  { kind, objects }: Batch,
  type: FederatedType | undefined,
  mayExist: boolean,
): Promise<void> {
  let federated = type?.federated;
  if (!federated) {
    const plan = await planType(host, kind);
    await enableType(host, plan);
    ({ federated } = plan);
  }
  for (const source of objects) {
    const object = federatedFrom(source, federated);
    const subject = subjectOf(federated, { ...object.metadata, name: source.metadata.name });
    try {
      await host.change(subject, 'created', () => host.client.create(federated, object));
    } catch (error) {
      if (!mayExist || !isAlreadyExists(error)) throw error;
      note(`${subject} exists, and is left as it is`);
    }
  }
}
