import { Namespace } from '../../api/core/v1.js';
import { isNotFound } from '../../client/errors.js';
import { toPlainJson } from '../../objects/json.js';
import type { Manifest } from '../../objects/manifests.js';
import { isNamespaceKind, type FederatedObject } from '../../operators/federation/api/federated.js';
import { noneIfNotInstalled, readLimit } from '../../operators/federation/reads.js';
import { adoptionBlockerOf, isManaged } from '../../operators/federation/rules/adoption.js';
import type { Settings } from '../../operators/federation/rules/config.js';
import {
  builderOf,
  contentOf,
  versionFor,
  type ObjectBuilder,
} from '../../operators/federation/rules/object-builder.js';
import { place, type NamespaceLimit } from '../../operators/federation/rules/placement.js';
import { stagesOf } from '../../operators/federation/rules/rollout.js';
import { isPropagated } from '../../operators/federation/rules/setup.js';
import type { FederatedType } from '../../operators/federation/rules/type-config.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { UsageError } from '../errors.js';
import { readObjects } from '../read-objects.js';
import { describeChanges } from './changes.js';
import { defineCommand, expectWords, namespaceFlag, note, print } from './command.js';
import { subjectOf, type Host, type MemberAccess } from './host.js';

interface Proposal {
  readonly type: FederatedType;
  readonly object: FederatedObject;
}

interface Intent extends Proposal {
  readonly settings: Settings;
  readonly builder: ObjectBuilder;
  readonly hostNamespace: Namespace | undefined;
}

/** A verdict, and the lines under it. */
type Preview = [verdict: string, ...changes: string[]];

const obstacles = { AlreadyExists: 'adoption is disabled', ManagedLabelFalse: 'it is left alone' };

export const diff = defineCommand({
  summary: 'show what each cluster would get from the federated objects in a file',
  usage: '-f FILE',
  example: '-f web.yaml',
  flags: {
    filename: { type: 'string', aliases: ['f'], help: 'The file, or - for standard input' },
    namespace: { ...namespaceFlag, help: "For objects that name none. Without it, the context's" },
  },
  async run(host, words, flags) {
    expectWords(words);
    if (!flags.filename) throw new UsageError('say which file: kubeloop fed diff -f FILE');
    const manifests = await readObjects(flags.filename);
    const [settings, types, members] = await Promise.all([
      host.settings(),
      host.types(),
      host.members(),
    ]);
    const namespace = flags.namespace || (await host.contextNamespace());
    const proposals = manifests.flatMap((it) => proposalOf(it, types, namespace));
    if (proposals.length === 0)
      throw new KubeloopError(`${flags.filename} holds no federated object`);
    const limitKind = types.find(({ target }) => isNamespaceKind(target))?.federated;

    let faults = 0;
    const failure = (error: unknown): Preview => (faults++, [`error: ${messageOf(error)}`]);
    for (const proposal of proposals) {
      const { type, object } = proposal;
      const home = object.metadata.namespace;
      print(subjectOf(object, object.metadata));
      try {
        const proposed = proposals.find(
          (it) =>
            it.type.federated === limitKind &&
            [it.object.metadata.name, it.object.metadata.namespace].every((name) => name === home),
        );
        const limit =
          type.target.scope === 'Cluster'
            ? 'anywhere'
            : (proposed?.object ?? (await readLimit(host.client, { limitKind, settings }, home)));
        print(...(await previewAll(host, proposal, { settings, limit, members, failure })));
      } catch (error) {
        print(`  ${failure(error)[0]}`);
      }
    }
    if (faults > 0)
      throw new KubeloopError(`the preview met ${faults} error${faults > 1 ? 's' : ''}`);
  },
});

function proposalOf(
  manifest: Manifest,
  types: readonly FederatedType[],
  fallback: string,
): Proposal[] {
  const { apiVersion, kind, metadata } = manifest;
  const type = types.find(
    ({ federated }) => federated.kind === kind && federated.apiVersion === apiVersion,
  );
  if (!type) {
    note(`skipping ${kind} ${metadata.name ?? ''}: it is of no enabled federated type`);
    return [];
  }
  if (!metadata.name) throw new KubeloopError(`a ${kind} has no name`);
  const namespace = type.federated.scope === 'Cluster' ? undefined : metadata.namespace || fallback;
  return [
    { type, object: { ...manifest, metadata: { ...metadata, namespace } } as FederatedObject },
  ];
}

async function previewAll(
  host: Host,
  proposal: Proposal,
  around: {
    settings: Settings;
    limit: NamespaceLimit;
    members: readonly MemberAccess[];
    failure(this: void, error: unknown): Preview;
  },
): Promise<string[]> {
  const { type } = proposal;
  const { settings, limit, members, failure } = around;
  const { metadata } = proposal.object;
  const exclusion = whyNotPropagated(proposal, settings, host.namespace);
  if (exclusion) return [`  is not propagated: ${exclusion}`];
  const object = await asStored(host, proposal);
  const hostNamespace = isNamespaceKind(type.target)
    ? await host.client.get(Namespace, metadata.name)
    : undefined;
  const intent = {
    type,
    object,
    settings,
    hostNamespace,
    builder: builderOf(type, object, hostNamespace),
  };
  const placed = place(object, limit, members);
  const stages = stagesOf(
    metadata,
    members.filter(({ name }) => placed.has(name)),
  );
  const previews = members.map(async (member) => {
    const stage = stages.length > 1 && stages.find((it) => it.members.includes(member));
    const [verdict, ...changes] = await preview(intent, member, placed.has(member.name)).catch(
      failure,
    );
    const title = `  ${member.name}${stage ? ` (stage ${stage.name})` : ''}: ${verdict}`;
    return [title, ...changes.map((line) => `    ${line}`)];
  });
  const named = [
    ...(object.spec?.placement?.clusters ?? []).map(({ name }) => name),
    ...(object.spec?.overrides ?? []).flatMap(({ clusterName }) => clusterName ?? []),
  ];
  const warnings = [
    ...(limit === 'nowhere' ? [`  namespace ${metadata.namespace} has no FederatedNamespace`] : []),
    ...[...new Set(named)]
      .filter((name) => !members.some((member) => member.name === name))
      .map((name) => `  ${name}: is no member, and is ignored`),
  ];
  return [...warnings, ...(await Promise.all(previews)).flat()];
}

function whyNotPropagated(
  { type, object: { metadata } }: Proposal,
  { isLimited }: Settings,
  namespace: string,
): string | undefined {
  if (!type.propagates) return `the type ${type.name} has propagation: Disabled`;
  if (isLimited && (type.target.scope === 'Cluster' || metadata.namespace !== namespace))
    return `the federation's scope is Namespaced, and covers only the objects in ${namespace}`;
  if (isPropagated({ type, namespace }, metadata)) return undefined;
  return metadata.name === metadata.namespace
    ? `${metadata.name} is a system namespace`
    : `it must be named like its namespace, ${metadata.namespace}`;
}

/** The host checks the object by its CRD's schema. It need not be stored, nor its namespace exist. */
async function asStored(host: Host, { type, object }: Proposal): Promise<FederatedObject> {
  const { apiVersion, kind, spec, metadata } = object;
  const probe = {
    apiVersion,
    kind,
    spec,
    metadata: { namespace: host.namespace, generateName: 'diff-' },
  };
  const options = { dryRun: true, fieldValidation: 'Strict' } as const;
  const where = metadata.namespace && {
    ...probe,
    metadata: { ...probe.metadata, namespace: metadata.namespace },
  };
  const stored = await host.client
    .create(type.federated, where || probe, options)
    .catch((error) => {
      if (isNotFound(error)) return host.client.create(type.federated, probe, options);
      throw error;
    });
  return { ...object, spec: stored.spec };
}

async function preview(intent: Intent, member: MemberAccess, isPlaced: boolean): Promise<Preview> {
  const { type, object, builder, settings, hostNamespace } = intent;
  if (!member.isReady) {
    if (!isPlaced) return ['not placed'];
    return ['not ready; it would get', ...describeChanges({}, toPlainJson(builder.build(member)))];
  }
  const client = await member.client();
  const live = await client.get(type.target, object.metadata).catch(noneIfNotInstalled);
  const isHost = live !== undefined && live.metadata.uid === hostNamespace?.metadata.uid;
  if (!isPlaced)
    return [!isManaged(live) ? 'not placed' : isHost ? 'remove the managed label' : 'delete'];
  const obstacle = live && adoptionBlockerOf(live, settings, hostNamespace?.metadata.uid);
  if (obstacle) return [`${obstacle}: ${obstacles[obstacle]}`];
  const built = builder.build(member, live);
  const kind = versionFor(type.target, built);
  if (!live) {
    // The namespace may be on its way, in this very file.
    await client.create(kind, built, { dryRun: true }).catch((error) => {
      if (!isNotFound(error)) throw error;
    });
    return ['create', ...describeChanges({}, toPlainJson(built))];
  }
  // The member fills in its defaults, so that they do not show as removed.
  const result = await client.update(kind, built, { dryRun: true });
  const changes = describeChanges(contentOf(live), contentOf(result));
  return changes.length === 0 ? ['unchanged'] : [isManaged(live) ? 'update' : 'adopt', ...changes];
}
