import { CustomResourceDefinition } from '../../api/apiextensions/v1.js';
import type { Client, DiscoveredResource } from '../../client/types.js';
import { crdsOf, type CrdManifest } from '../../deploy/crds.js';
import { findCondition, isConditionTrue } from '../../objects/conditions.js';
import { field, isRecord, valueAt } from '../../objects/json.js';
import { formatPlural, type Resource } from '../../objects/resource.js';
import { stringifyYaml } from '../../objects/yaml.js';
import { FederatedTypeConfig } from '../../operators/federation/api/core.js';
import {
  defaultFederatedApi,
  federatedKind,
  typeConfigOf,
  type FederatedObject,
} from '../../operators/federation/api/federated.js';
import { checkTypeConfig } from '../../operators/federation/rules/type-config.js';
import { KubeloopError } from '../../support/errors.js';
import { readObjects } from '../read-objects.js';
import { defineCommand, expectWords, outputFlag } from './command.js';
import { poll, type Host } from './host.js';
import { findKind } from './type-names.js';

interface Directive {
  readonly type: string;
  readonly targetVersion?: string;
  readonly federatedGroup?: string;
  readonly federatedVersion?: string;
}

interface TypePlan {
  readonly federated: Resource<FederatedObject>;
  readonly config: ReturnType<typeof typeConfigOf>;
  readonly crd: CrdManifest;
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
  async run(host, words, flags) {
    if (flags.filename) expectWords(words);
    const directives = flags.filename
      ? await readDirectives(flags.filename)
      : [{ type: expectWords(words, 'TYPE')[0] }];
    const kinds = await host.client.kinds();
    const plans: TypePlan[] = [];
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

export async function planType(
  host: Host,
  target: DiscoveredResource,
  api = defaultFederatedApi,
): Promise<TypePlan> {
  const { shortNames } = target;
  const hasReplicas = await hasReplicaCount(host.client, target);
  const federated = federatedKind(target, { ...api, shortNames, hasReplicas });
  const config = typeConfigOf(target, federated, host.namespace);
  checkTypeConfig(config);
  return { federated, config, crd: crdsOf([federated])[0]! };
}

export async function enableType(host: Host, { federated, config, crd }: TypePlan): Promise<void> {
  const name = config.metadata.name!;
  const refuse = (cause: string): never => {
    throw new KubeloopError(`cannot enable ${name}: ${cause}`);
  };
  for (const other of await host.types()) {
    const hasThatCrd = formatPlural(other.federated) === crd.metadata.name;
    if (other.name !== name && hasThatCrd)
      refuse(`${other.name} uses the CRD ${crd.metadata.name}; choose another --federated-group`);
    if (other.name === name && !(hasThatCrd && other.federated.version === federated.version))
      refuse(
        `its federated type is ${other.federated.kind} in ${other.federated.apiVersion}, and cannot change; disable it first`,
      );
  }
  await host.ensure(CustomResourceDefinition, crd);
  const isServed = async (): Promise<boolean> => {
    const stored = await host.client.get(CustomResourceDefinition, crd);
    const names = stored && findCondition(stored, 'NamesAccepted');
    if (names?.status === 'False') refuse(`its CRD cannot be served: ${names.message}`);
    return stored !== undefined && isConditionTrue(stored, 'Established');
  };
  if (!host.dryRun && !(await poll(30_000, isServed))) refuse('its CRD was not served within 30s');
  await host.ensure(FederatedTypeConfig, { ...config, metadata: host.own(name) });
}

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

/** Whether the kind has an integer `spec.replicas`. With no schema at hand, `scale` is the sign. */
async function hasReplicaCount(client: Client, target: DiscoveredResource): Promise<boolean> {
  const path = `/openapi/v3/${target.group ? 'apis' : 'api'}/${target.apiVersion}`;
  const schemas = valueAt(await client.request(path).catch(() => {}), ['components', 'schemas']);
  const root = Object.values(isRecord(schemas) ? schemas : {}).find(
    (it) => valueAt(it, ['x-kubernetes-group-version-kind', '0', 'kind']) === target.kind,
  );
  const spec = valueAt(root, ['properties', 'spec']);
  const reference = field(spec, '$ref') ?? valueAt(spec, ['allOf', '0', '$ref']);
  const resolved =
    typeof reference === 'string' ? field(schemas, reference.split('/').at(-1)!) : spec;
  const isInteger = valueAt(resolved, ['properties', 'replicas', 'type']) === 'integer';
  return field(resolved, 'properties') ? isInteger : target.subresources.includes('scale');
}
