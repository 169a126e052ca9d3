// Which plain objects a preview is about.

import type { Resource, UnknownObject } from '../../../index.js';
import { keyOf } from '../../shared.js';
import { PolicyBinding } from '../api/binding.js';
import { isSameKind } from '../api/federated.js';
import {
  ClusterPropagationPolicy,
  policyKinds,
  PropagationPolicy,
  type AnyPolicy,
} from '../api/policy.js';
import { kindKeysOf, rankOf, ranks } from '../policy/selectors.js';
import { groupKindOf, kindKeyOf } from '../rules/kinds.js';
import { plainKindsAmong, readBound, type Query, type Types } from './bound.js';
import type { Host } from './host.js';
import type { ProposedHub } from './proposed-hub.js';

export interface Candidate {
  readonly kind: Resource<UnknownObject>;
  readonly template: UnknownObject;
  /** It is among the manifests, and so is reported even if nothing places it. */
  readonly isGiven?: boolean;
}

export interface Scope {
  readonly candidates: readonly Candidate[];
  /** The kinds of which the objects that the candidates need are previewed too. */
  readonly followers: Types['plain'];
  readonly isShown: (candidate: Candidate) => boolean;
}

/** What the manifests hold. `namespaces` are those with a FederatedNamespace among them. */
interface Change {
  readonly templates: readonly UnknownObject[];
  readonly policies: readonly AnyPolicy[];
  readonly namespaces: readonly string[];
}

/** The objects of those kinds that a policy or a binding names. */
async function readCandidates(
  hub: ProposedHub,
  kinds: Types['plain'],
  namespace: string | undefined,
): Promise<Candidate[]> {
  const [bindings, ...policies] = await Promise.all([
    hub.list(PolicyBinding),
    hub.list(PropagationPolicy),
    hub.list(ClusterPropagationPolicy),
  ]);
  const named = new Set([
    ...policies.flat().flatMap(kindKeysOf),
    ...bindings.map(({ spec }) => kindKeyOf(spec.resource)),
  ]);
  const lists = kinds
    .filter((kind) => named.has(kindKeyOf(kind)))
    .map(async (kind) => {
      const selection = kind.scope === 'Namespaced' ? { namespace } : {};
      return (await hub.list(kind, selection)).map((template) => ({ kind, template }));
    });
  return (await Promise.all(lists)).flat();
}

/** The stored objects that are asked for. The unseen changes of others may bear on them. */
export async function storedIn(
  host: Host,
  kinds: Types['plain'],
  { namespace, name }: Query,
): Promise<Scope> {
  const followers = plainKindsAmong(await host.client.kinds());
  const isShown = ({ kind, template: { metadata } }: Candidate): boolean =>
    kinds.some((it) => isSameKind(it, kind)) && (name === undefined || metadata.name === name);
  const candidates = (await readBound(host, followers, { namespace })).flatMap(
    ({ kind, template, propagation }) =>
      template && (propagation === 'Pending' || isShown({ kind, template }))
        ? { kind, template }
        : [],
  );
  return { candidates, followers, isShown };
}

/** The objects that a change bears on, and those of its policies that select nothing. */
export async function changedBy(
  hub: ProposedHub,
  kinds: Types['plain'],
  { templates, policies, namespaces }: Change,
): Promise<{ scope: Scope; idle: AnyPolicy[] }> {
  const kindOf = (it: UnknownObject) =>
    kinds.find((kind) => kindKeyOf(kind) === kindKeyOf(groupKindOf(it)))!;
  const idOf = ({ kind, template }: Candidate) => `${kindKeyOf(kind)} ${keyOf(template.metadata)}`;
  const given = templates.map((template) => ({ kind: kindOf(template), template, isGiven: true }));
  const found = new Map<string, Candidate>(given.map((it) => [idOf(it), it]));

  // What a policy selected before its edit changes too.
  const replaced = await Promise.all(
    policies.map(({ kind, metadata }) =>
      hub.host.client.get<AnyPolicy>(
        policyKinds.find((it) => it.kind === kind)!,
        metadata,
      ),
    ),
  );
  const versions = [...policies, ...replaced.filter((it) => it !== undefined)];
  const selects = (policy: AnyPolicy, { template }: Candidate): boolean =>
    rankOf(policy, template) !== ranks.none;
  const reach = new Set([...namespaces, ...policies.map(({ metadata }) => metadata.namespace)]);
  for (const namespace of reach.has(undefined) ? [undefined] : reach) {
    for (const candidate of await readCandidates(hub, kinds, namespace)) {
      const isLimited = namespaces.includes(candidate.template.metadata.namespace ?? '');
      if (
        !found.has(idOf(candidate)) &&
        (isLimited || versions.some((it) => selects(it, candidate)))
      )
        found.set(idOf(candidate), candidate);
    }
  }
  const candidates = [...found.values()];
  const idle = policies.filter((policy) => !candidates.some((it) => selects(policy, it)));
  return { scope: { candidates, followers: kinds, isShown: () => true }, idle };
}
