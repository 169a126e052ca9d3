import { CustomResourceDefinition } from '../api/apiextensions/v1.js';
import {
  fallbackNamespace,
  inventoryKind,
  inventoryVerbs,
} from '../controller/children/inventory.js';
import {
  coversCluster,
  keepsRecords,
  narrowed,
  parseForEntry,
  parseUses,
  parseWatchEntry,
  type KindEntry,
  type StaticKindEntry,
} from '../definition/kind-entry.js';
import type { Controller } from '../definition/types.js';
import type { Resource } from '../objects/resource.js';
import type { PolicyRule } from '../objects/types.js';
import { providersOf, type Operator } from '../runtime/operator.js';
import { KubeloopError } from '../support/errors.js';
import { targetsOf } from '../webhook/certificates/injection.js';
import { webhookNames } from '../webhook/names.js';

/** A rule, in one namespace or in the whole cluster. */
export interface Grant {
  readonly namespace?: string;
  /** The namespace is one of `--watch-namespace`. */
  readonly isWatched?: boolean;
  readonly rule: PolicyRule;
}

type Scope = Pick<KindEntry, 'namespaces' | 'isNarrowed'>;

export type Side = 'hub' | 'members';

const read = ['get', 'list', 'watch'];
const write = ['create', 'update', 'patch', 'delete'];
const eventRule = { apiGroups: [''], resources: ['events'], verbs: ['create', 'patch'] };

/** What an operator's controllers and providers do in the hub, or in each member. */
export function workGrants(operator: Operator, side: Side, watched?: readonly string[]): Grant[] {
  const providers = side === 'hub' ? providersOf(operator) : [];
  const stated = [operator, ...providers].flatMap(({ rules = [] }) => rules);
  return [
    ...operator.controllers.flatMap((controller) => controllerGrants(controller, side, watched)),
    ...providers
      .flatMap(parseUses)
      .flatMap((entry) => [...useGrants({ ...entry, readOnly: true }), ...eventGrants(entry)]),
    ...stated.map((rule) => ({ rule: checkedRule(operator, rule) })),
  ];
}

/** An incomplete rule would grant nothing, and be missed only as a 403 in production. */
function checkedRule({ name }: Operator, rule: PolicyRule): PolicyRule {
  const onlyUrls = rule.nonResourceURLs && !rule.resources && !rule.apiGroups;
  const needed = onlyUrls
    ? (['nonResourceURLs', 'verbs'] as const)
    : (['apiGroups', 'resources', 'verbs'] as const);
  const lacking = needed.find((list) => !Array.isArray(rule[list]) || rule[list].length === 0);
  if (!lacking) return rule;
  throw new KubeloopError(
    `operator ${name}: the rule ${JSON.stringify(rule)} needs a list of ${lacking}; write it like {apiGroups: [''], resources: ['pods'], verbs: ['get']}`,
  );
}

function controllerGrants(
  controller: Controller,
  side: Side,
  watched: readonly string[] | undefined,
): Grant[] {
  const subject = narrowed(parseForEntry(controller), watched);
  const watches = (controller.watches ?? []).map((entry) => parseWatchEntry(entry, subject));
  const isHere = (entry: KindEntry): boolean => coversCluster(entry, side === 'hub');
  return [
    ...(isHere(subject) ? [...subjectGrants(subject), ...eventGrants(subject)] : []),
    ...(isHere(subject) && keepsRecords(controller) ? inventoryGrants(subject) : []),
    ...[...parseUses(controller), ...watches]
      .filter(isHere)
      .flatMap((entry) => useGrants(narrowed(entry, watched))),
  ];
}

function subjectGrants(subject: StaticKindEntry): Grant[] {
  if (subject.readOnly) return on(subject, read);
  const hasStatus = subject.kind.subresources?.includes('status') ?? true;
  return [
    ...on(subject, [...read, 'update', 'patch']),
    ...(hasStatus ? on(subject, ['patch'], '/status') : []),
    // What a server may demand of whoever sets `blockOwnerDeletion` on a child.
    ...on(subject, ['update'], '/finalizers'),
  ];
}

function inventoryGrants(subject: StaticKindEntry): Grant[] {
  const scope = subject.kind.scope === 'Cluster' ? { namespaces: [fallbackNamespace] } : subject;
  return on({ ...scope, kind: inventoryKind }, inventoryVerbs);
}

function useGrants({ kind, readOnly, subresources, ...scope }: KindEntry): Grant[] {
  if (kind === 'dynamic') return on({ kind: CustomResourceDefinition }, read);
  return [
    ...on({ ...scope, kind }, readOnly ? read : [...read, ...write]),
    ...subresources.flatMap((name) => on({ ...scope, kind }, verbsOn(name), `/${name}`)),
  ];
}

function verbsOn(subresource: string): string[] {
  // A WebSocket is opened with a GET, and Kubernetes 1.35 and later ask for `create` as well.
  if (['exec', 'attach', 'portforward'].includes(subresource)) return ['get', 'create'];
  if (['eviction', 'binding', 'token'].includes(subresource)) return ['create'];
  if (subresource === 'proxy') return ['get', ...write];
  return subresource === 'log' ? ['get'] : ['get', 'update', 'patch'];
}

function eventGrants({ kind, ...scope }: KindEntry): Grant[] {
  if (kind === 'dynamic') return [];
  return spread(eventRule, kind.scope === 'Cluster' ? { namespaces: ['default'] } : scope);
}

function on(
  { kind, ...scope }: Partial<Scope> & { readonly kind: Resource },
  verbs: readonly string[],
  subresource = '',
): Grant[] {
  const rule = { apiGroups: [kind.group], resources: [kind.plural + subresource], verbs };
  return spread(rule, kind.scope === 'Namespaced' ? scope : {});
}

function spread(rule: PolicyRule, { namespaces, isNarrowed }: Partial<Scope>): Grant[] {
  return namespaces?.map((namespace) => ({ namespace, isWatched: isNarrowed, rule })) ?? [{ rule }];
}

/** For leader election, or for sharding. */
export function leaseGrants(namespace: string, sharded: boolean): Grant[] {
  const verbs = ['get', 'create', 'update', ...(sharded ? ['list', 'delete'] : [])];
  const leases = { apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs };
  // A leader says in an Event that it has become one.
  return (sharded ? [leases] : [leases, eventRule]).map((rule) => ({ namespace, rule }));
}

/** For self-issued certificates: the one Secret, and the objects that hold its authority. */
export function certificateGrants(operator: Operator, namespace: string): Grant[] {
  const targets = targetsOf(operator);
  if (targets.length === 0) return [];
  const named = (group: string, plural: string, name: string): PolicyRule => ({
    apiGroups: [group],
    resources: [plural],
    resourceNames: [name],
    verbs: ['get', 'watch', 'patch'],
  });
  const names = webhookNames(operator.name);
  const secret = named('', 'secrets', names.secret);
  // To notice a CRD that still calls the Service by this name after a renaming.
  const service = { ...named('', 'services', names.service), verbs: ['get'] };
  return [
    ...(targets.some(({ converts }) => converts) ? [{ namespace, rule: service }] : []),
    { namespace, rule: { ...secret, verbs: [...secret.verbs, 'create'] } },
    ...targets.map(({ kind, name }) => ({ rule: named(kind.group, kind.plural, name) })),
  ];
}

/** For checking who asks for metrics. */
export const reviewGrants: readonly Grant[] = [
  {
    rule: { apiGroups: ['authentication.k8s.io'], resources: ['tokenreviews'], verbs: ['create'] },
  },
  {
    rule: {
      apiGroups: ['authorization.k8s.io'],
      resources: ['subjectaccessreviews'],
      verbs: ['create'],
    },
  },
];
