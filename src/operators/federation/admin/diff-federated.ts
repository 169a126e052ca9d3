import { Namespace } from '../../../api/core/v1.js';
import { isNotFound } from '../../../index.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import { readLimit } from '../reads.js';
import type { Settings } from '../rules/config.js';
import { versionHashes } from '../rules/hashes.js';
import { inheritedCopies } from '../rules/inherited.js';
import { jobRunsIn } from '../rules/jobs.js';
import { builderOf } from '../rules/object-builder.js';
import { place, type NamespaceLimit } from '../rules/placement.js';
import { isPropagated } from '../rules/setup.js';
import type { FederatedType } from '../rules/type-config.js';
import { readRecord } from '../sync/version-record.js';
import { diffMembers, type Propagation, type RecordedCopies, type Wish } from './diff-members.js';
import type { RemovalForecast } from './diff-removal.js';
import type { Host, MemberAccess } from './host.js';

/** A federated object that has not been applied. */
export interface Proposal {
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

/** What a federated object would change in each member. */
export async function diffFederated(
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
  const removal: Wish['removal'] = (member, found) =>
    inputs.removals.of({ ...intent, type, object, limit, placed }, member, found);
  return {
    result: 'propagated',
    warnings: warningsOf(object, limit, members),
    members: await diffMembers(host, { type, object, intent, recorded, placed, removal }, members),
  };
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
