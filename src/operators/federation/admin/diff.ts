// What the members would get. Only reads and dry runs are sent.

import {
  KubeloopError,
  type GroupKind,
  type KubernetesObject,
  type UnknownObject,
} from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { isNamespaceKind, isSameKind, type FederatedObject } from '../api/federated.js';
import { policyKinds, type AnyPolicy } from '../api/policy.js';
import { refusalOf } from '../policy/refusals.js';
import { kindKeysOf } from '../policy/selectors.js';
import { noneIfNotInstalled } from '../reads.js';
import { at } from '../rules/json.js';
import { groupKindOf, kindKeyOf } from '../rules/kinds.js';
import { plainKindsAmong, type Query, type Types } from './bound.js';
import { diffFederated, type Proposal } from './diff-federated.js';
import { asError, type ObjectDiff } from './diff-members.js';
import { diffPlain } from './diff-plain.js';
import { RemovalForecast } from './diff-removal.js';
import { changedBy, storedIn } from './diff-scope.js';
import { subjectOf, type Host } from './host.js';
import { previewInHost } from './preview-apply.js';
import { ProposedHub } from './proposed-hub.js';

async function readFleet(host: Host, maxRemovals: number) {
  const [settings, types, members] = await Promise.all([
    host.settings(),
    host.types(),
    host.members(),
  ]);
  const removals = new RemovalForecast(host, settings, maxRemovals);
  return { settings, types, members, maxRemovals, removals };
}

async function* diffProposals(
  host: Host,
  proposals: readonly Proposal[],
  fleet: Awaited<ReturnType<typeof readFleet>>,
): AsyncGenerator<ObjectDiff> {
  for (const proposal of proposals) {
    const propagation = await diffFederated(host, proposal, { ...fleet, proposals }).catch(asError);
    yield { subject: subjectOf(proposal.object, proposal.object.metadata), ...propagation };
  }
}

/** Yields what the objects that the host has now would still change in each member. */
export async function* diffStored(
  host: Host,
  types: Types,
  query: Query,
  maxRemovals: number,
): AsyncGenerator<ObjectDiff> {
  const fleet = await readFleet(host, maxRemovals);
  const { namespace, name } = query;
  const fields = name === undefined ? undefined : { 'metadata.name': name };
  for (const type of types.federated) {
    const objects = await host.client
      .list(type.federated, { namespace, fields })
      .catch(noneIfNotInstalled);
    const proposals = (objects ?? []).map((object) => ({ type, object }));
    yield* diffProposals(host, proposals, fleet);
  }
  if (types.plain.length === 0) return;
  const hub = new ProposedHub(host, fleet.members);
  yield* diffPlain(hub, fleet, await storedIn(host, types.plain, query));
}

/**
 * Yields what the manifests would change in each member: for the objects among them, and for the
 * stored ones that their policies select. `namespace` is for manifests that name none.
 */
export async function* diffManifests(
  host: Host,
  manifests: readonly Manifest[],
  namespace: string | undefined,
  maxRemovals: number,
): AsyncGenerator<ObjectDiff> {
  const [fleet, served] = await Promise.all([readFleet(host, maxRemovals), host.client.kinds()]);
  const plain = plainKindsAmong(served);
  const hub = new ProposedHub(host, fleet.members);
  const fallback = namespace || (await host.options.defaultNamespace());
  const proposals: Proposal[] = [];
  const [policies, templates]: [AnyPolicy[], UnknownObject[]] = [[], []];
  for (const manifest of manifests) {
    const { apiVersion, kind: kindName, metadata } = manifest;
    const isIts = (it: GroupKind): boolean => isSameKind(it, groupKindOf(manifest));
    const type = fleet.types.find(
      ({ federated }) => federated.kind === kindName && federated.apiVersion === apiVersion,
    );
    const policyKind = policyKinds.find(isIts);
    const kind = type?.federated ?? policyKind ?? plain.find(isIts);
    if (!kind) {
      const subject = `${kindName} ${metadata.name ?? ''}`;
      if (plain.length === 0 || served.some(isIts))
        host.progress.skipped(`skipping ${subject}: it is of no enabled federated type`);
      else if (manifests.flatMap(kindDefinedBy).some(isIts))
        host.progress.skipped(`skipping ${subject}: it can be previewed once its CRD is applied`);
      else
        yield {
          subject,
          result: 'error',
          message: `the host has no kind ${kindName} in ${apiVersion}`,
        };
      continue;
    }
    if (!metadata.name) throw new KubeloopError(`a ${kindName} has no name`);
    if (policyKind && plain.length === 0)
      throw new KubeloopError(
        `the host has no kind ${kindName}; apply the output of: kubeloop crds federation -- --policies`,
      );
    const key = await host.keyOf(kind, {
      namespace: metadata.namespace || fallback,
      name: metadata.name,
    });
    const object = { ...manifest, metadata: { ...metadata, namespace: undefined, ...key } };
    if (type) {
      proposals.push({ type, object: object as FederatedObject });
      hub.put(kind, object as FederatedObject);
      continue;
    }
    try {
      const stored = await previewInHost(host, kind, object);
      const policy = policyKind && (stored as KubernetesObject as AnyPolicy);
      const refusal = policy && refusalOf(policy);
      if (refusal) yield { subject: subjectOf(kind, key), result: 'error', message: refusal };
      if (policy) policies.push(policy);
      else templates.push(stored);
      hub.put(kind, stored);
    } catch (error) {
      yield { subject: subjectOf(kind, key), ...asError(error) };
    }
  }
  yield* diffProposals(host, proposals, fleet);
  if (plain.length === 0) return;

  const limits = proposals.filter(({ type }) => isNamespaceKind(type.target));
  const namespaces = limits.map(({ object }) => object.metadata.name);
  const { scope, idle } = await changedBy(hub, plain, { templates, policies, namespaces });
  const isServed = (key: string): boolean => served.some((it) => kindKeyOf(it) === key);
  for (const policy of idle.filter((it) => !refusalOf(it))) {
    const missing = kindKeysOf(policy).find((it) => !isServed(it));
    const message = missing
      ? `the host has no kind ${missing.replace(/^\//, '')}; apply its CRD, and preview again`
      : 'it selects no object that is stored or among the manifests';
    yield { subject: subjectOf(policy, policy.metadata), result: 'noEffect', message };
  }
  yield* diffPlain(hub, fleet, scope);
}

function kindDefinedBy(manifest: Manifest): GroupKind[] {
  if (manifest.kind !== 'CustomResourceDefinition') return [];
  const [group, kind] = [at(manifest, 'spec', 'group'), at(manifest, 'spec', 'names', 'kind')];
  return [{ group: String(group), kind: String(kind) }];
}
