import { isDeepStrictEqual } from 'node:util';
import { Namespace } from '../../../api/core/v1.js';
import { isNotFound, KubeloopError, type Client, type KubernetesObject } from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { messageOf } from '../../shared.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import { noneIfNotInstalled, readLimit, readOverwritten } from '../reads.js';
import { isManaged, type AdoptionBlocker } from '../rules/adoption.js';
import type { Settings } from '../rules/config.js';
import { decide, type Intent } from '../rules/decide.js';
import { versionHashes } from '../rules/hashes.js';
import { inheritedCopies, type InheritedCopies } from '../rules/inherited.js';
import { fateOfMissingJob, jobRunsIn, type JobRun } from '../rules/jobs.js';
import { copyOf, type Json } from '../rules/json.js';
import { builderOf, contentOf, versionFor } from '../rules/object-builder.js';
import { place, type NamespaceLimit } from '../rules/placement.js';
import { stagesOf } from '../rules/stages.js';
import { isPropagated } from '../rules/setup.js';
import type { FederatedType } from '../rules/type-config.js';
import { readRecord } from '../sync/version-record.js';
import { RemovalForecast, type RemovalAction } from './diff-removal.js';
import { subjectOf, type Host, type MemberAccess } from './host.js';
import { previewApply } from './preview-apply.js';
import { diffOrder } from './pulled-reads.js';

/** What would happen in one member. `before` and `after` may hold a Secret's values. */
export type MemberDiff =
  | { readonly action: 'notPlaced' | 'unchanged' | 'sameOrder' | 'orderRemoval' | RemovalAction }
  | {
      readonly action: 'create' | 'update' | 'adopt' | 'notReady' | 'order';
      readonly before: Json;
      readonly after: Json;
    }
  | { readonly action: 'blocked'; readonly code: AdoptionBlocker }
  | { readonly action: 'differs'; readonly fields: readonly string[] }
  | { readonly action: 'error'; readonly message: string };

type Propagation =
  | { readonly result: 'error' | 'notPropagated'; readonly message: string }
  | {
      readonly result: 'propagated';
      /** Likely mistakes, such as the name of a cluster that is no member. */
      readonly warnings: readonly string[];
      /** `stage` is absent unless the rollout has several. */
      readonly members: readonly {
        readonly name: string;
        readonly stage?: string;
        readonly diff: MemberDiff;
      }[];
    };

/** What would happen if one federated object were applied. */
export type ObjectDiff = Propagation & { readonly subject: string };

/** A federated object that has not been applied. */
interface Proposal {
  readonly type: FederatedType;
  readonly object: FederatedObject;
}

/** What all the proposals are judged against. */
interface DiffInputs {
  readonly settings: Settings;
  readonly types: readonly FederatedType[];
  readonly members: readonly MemberAccess[];
  readonly proposals: readonly Proposal[];
  readonly removals: RemovalForecast;
}

/**
 * Yields what each federated object among the manifests would change in each member. It sends only
 * reads and dry runs. `namespace` is for manifests that name none.
 */
export async function* diffObjects(
  host: Host,
  manifests: readonly Manifest[],
  namespace: string | undefined,
  maxRemovals: number,
): AsyncGenerator<ObjectDiff> {
  const [settings, types, members] = await Promise.all([
    host.settings(),
    host.types(),
    host.members(),
  ]);
  const fallback = namespace || (await host.options.defaultNamespace());
  const proposals = manifests.flatMap((it) => proposalOf(host, it, types, fallback));
  const removals = new RemovalForecast(host, settings, maxRemovals);
  for (const proposal of proposals) {
    const propagation = await diffObject(host, proposal, {
      settings,
      types,
      members,
      proposals,
      removals,
    }).catch((error: unknown): Propagation => ({ result: 'error', message: messageOf(error) }));
    yield { subject: subjectOf(proposal.object, proposal.object.metadata), ...propagation };
  }
}

function proposalOf(
  host: Host,
  manifest: Manifest,
  types: readonly FederatedType[],
  fallback: string,
): Proposal[] {
  const { apiVersion, kind, metadata } = manifest;
  const type = types.find(
    ({ federated }) => federated.kind === kind && federated.apiVersion === apiVersion,
  );
  if (!type) {
    host.progress.skipped(
      `skipping ${kind} ${metadata.name ?? ''}: it is of no enabled federated type`,
    );
    return [];
  }
  if (!metadata.name) throw new KubeloopError(`a ${kind} has no name`);
  const namespace = type.federated.scope === 'Cluster' ? undefined : metadata.namespace || fallback;
  return [
    { type, object: { ...manifest, metadata: { ...metadata, namespace } } as FederatedObject },
  ];
}

async function diffObject(
  host: Host,
  proposal: Proposal,
  inputs: DiffInputs,
): Promise<Propagation> {
  const { type } = proposal;
  const { settings, members } = inputs;
  const { metadata } = proposal.object;
  const limit = await limitOf(host, proposal, inputs);
  const exclusion = whyNotPropagated(proposal, settings, host.namespace);
  if (exclusion) return { result: 'notPropagated', message: exclusion };
  const object = await asStored(host, proposal);
  const hostNamespace = isNamespaceKind(type.target)
    ? await host.client.get(Namespace, metadata.name)
    : undefined;
  const builder = builderOf(type, object, hostNamespace);
  const intent = { builder, settings, hostNamespaceUid: hostNamespace?.metadata.uid };
  const recorded = await readRecordedCopies(host, proposal);
  const placed = place(object, limit, members);
  const stages = stagesOf(
    metadata,
    members.filter(({ name }) => placed.has(name)),
  ).filter((stage) => stage.members.length > 0);
  const diffs = members.map(async (member) => {
    const { name } = member;
    const stage = stages.length > 1 ? stages.find((it) => it.members.includes(member)) : undefined;
    const removal = (client: Client, copy: KubernetesObject): Promise<RemovalAction> =>
      inputs.removals.of({ ...intent, type, object, limit, placed }, { name, client }, copy);
    const diffing = member.workNamespace
      ? diffOrder(host, member, type.target, metadata, placed.has(name) ? builder : undefined)
      : diffMember(proposal, intent, recorded, member, placed.has(name), removal);
    const diff = await diffing.catch((error: unknown): MemberDiff => ({
      action: 'error',
      message: messageOf(error),
    }));
    return { name, stage: stage?.name, diff };
  });
  const warnings = warningsOf(object, limit, members);
  return { result: 'propagated', warnings, members: await Promise.all(diffs) };
}

/** A FederatedNamespace among the proposals takes the place of the stored one. */
async function limitOf(
  host: Host,
  { type, object }: Proposal,
  { settings, types, proposals }: DiffInputs,
): Promise<NamespaceLimit> {
  if (type.target.scope === 'Cluster') return 'anywhere';
  const { namespace } = object.metadata;
  const limitKind = types.find(({ target }) => isNamespaceKind(target))?.federated;
  const proposed = proposals.find(
    ({ type: { federated }, object: { metadata } }) =>
      federated === limitKind && metadata.name === namespace && metadata.namespace === namespace,
  );
  return proposed?.object ?? readLimit(host.client, { limitKind, settings }, namespace);
}

function warningsOf(
  { metadata, spec }: FederatedObject,
  limit: NamespaceLimit,
  members: readonly MemberAccess[],
): string[] {
  const named = [
    ...(spec?.placement?.clusters ?? []).map(({ name }) => name),
    ...(spec?.overrides ?? []).flatMap(({ clusterName }) => clusterName ?? []),
  ];
  return [
    ...(limit === 'nowhere' ? [`namespace ${metadata.namespace} has no FederatedNamespace`] : []),
    ...[...new Set(named)]
      .filter((name) => !members.some((member) => member.name === name))
      .map((name) => `${name}: is no member, and is ignored`),
  ];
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

/** The object after a dry-run create, in which the host checks it against its CRD's schema. */
async function asStored(host: Host, { type, object }: Proposal): Promise<FederatedObject> {
  const { apiVersion, kind, spec, metadata } = object;
  const createIn = (namespace: string): Promise<FederatedObject> => {
    const draft = { apiVersion, kind, spec, metadata: { namespace, generateName: 'diff-' } };
    return host.client.create(type.federated, draft, { dryRun: true, fieldValidation: 'Strict' });
  };
  const stored = await createIn(metadata.namespace || host.namespace).catch((error: unknown) => {
    // The object's namespace need not exist yet.
    if (isNotFound(error)) return createIn(host.namespace);
    throw error;
  });
  return { ...object, spec: stored.spec };
}

interface RecordedCopies {
  readonly object?: FederatedObject;
  readonly inherited: InheritedCopies;
  readonly jobs: ReadonlyMap<string, JobRun>;
}

async function readRecordedCopies(
  { client }: Host,
  { type, object }: Proposal,
): Promise<RecordedCopies> {
  const current = await client.get(type.federated, object.metadata);
  if (!current) return { inherited: new Map(), jobs: new Map() };
  const { stored } = await readRecord(client, type, current);
  const inherited = inheritedCopies(current, stored, versionHashes(current.spec).templateVersion);
  return { object: current, inherited, jobs: jobRunsIn(current.metadata) };
}

async function diffMember(
  { type, object }: Proposal,
  intent: Intent,
  recorded: RecordedCopies,
  member: MemberAccess,
  isPlaced: boolean,
  removal: (client: Client, copy: KubernetesObject) => Promise<RemovalAction>,
): Promise<MemberDiff> {
  if (!member.isReady) {
    if (!isPlaced) return { action: 'notPlaced' };
    return { action: 'notReady', before: {}, after: copyOf(intent.builder.build(member).object) };
  }
  const client = await member.client();
  const live = await client.get(type.target, object.metadata).catch(noneIfNotInstalled);
  if (!isPlaced) {
    if (!live || !isManaged(live)) return { action: 'notPlaced' };
    return { action: await removal(client, live) };
  }
  const inherited = recorded.inherited.get(member.name);
  const decision = decide(intent, member, live, inherited);
  if (decision.action === 'none') return { action: 'unchanged' };
  if (decision.action === 'blocked') return decision;
  const { built } = decision;
  const kind = versionFor(type.target, built.object);
  if (!live) {
    if (fateOfMissingJob(built.object, recorded.jobs.get(member.name), 'Started'))
      return { action: 'unchanged' };
    // A missing namespace is no error, since the same manifests may create it.
    await client.apply(kind, built.object, { dryRun: true }).catch((error: unknown) => {
      if (!isNotFound(error)) throw error;
    });
    return { action: 'create', before: {}, after: copyOf(built.object) };
  }
  const stored =
    (live.apiVersion !== kind.apiVersion && (await client.get(kind, live.metadata))) || live;
  if (decision.action === 'adopt' && !intent.builder.overwrites) {
    const fields = await readOverwritten(client, kind, built.object, stored);
    if (fields.length > 0) return { action: 'differs', fields };
  }
  const earlier =
    inherited && !inherited.isApplied
      ? builderOf(type, recorded.object ?? object).build(member, live, inherited)
      : undefined;
  const result = await previewApply(client, kind, built, stored, earlier?.object);
  const [before, after] = [contentOf(stored), contentOf(result)];
  return isDeepStrictEqual(before, after)
    ? { action: 'unchanged' }
    : { action: decision.action, before, after };
}
