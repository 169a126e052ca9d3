import type { Manifest } from '../objects/manifests.js';
import type { Resource } from '../objects/resource.js';
import type { ObjectKey, PolicyRule } from '../objects/types.js';
import type { Grant } from './permissions.js';

const apiGroup = 'rbac.authorization.k8s.io';
const apiVersion = `${apiGroup}/v1`;
const verbOrder = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete'];

/** A ServiceAccount, and the roles and bindings that give it exactly these grants. */
export function rbacOf(account: Required<ObjectKey>, grants: readonly Grant[]): Manifest[] {
  const subjects = [{ kind: 'ServiceAccount', ...account }];
  const rulesIn = (namespace?: string, isWatched = false): PolicyRule[] =>
    grants
      .filter((grant) => grant.namespace === namespace && (grant.isWatched ?? false) === isWatched)
      .flatMap(({ rule }) => singleRules(rule));
  const everywhere = new Set(rulesIn().map((rule) => JSON.stringify(rule)));
  const namespaces = [...new Set(grants.flatMap(({ namespace }) => namespace ?? []))].sort();
  // A watched namespace gets a Role of its own, so that a chart can repeat it for any list of them.
  const places = [
    ...[undefined, ...namespaces].map((namespace) => ({ namespace, isWatched: false })),
    ...namespaces.map((namespace) => ({ namespace, isWatched: true })),
  ];
  const roles = places.flatMap(({ namespace, isWatched }) => {
    const name = isWatched ? `${account.name}-watch` : account.name;
    const needed = rulesIn(namespace, isWatched).filter(
      (rule) => !namespace || !everywhere.has(JSON.stringify(rule)),
    );
    if (needed.length === 0) return [];
    const kind = namespace ? 'Role' : 'ClusterRole';
    const metadata = { name, namespace };
    return [
      { apiVersion, kind, metadata, rules: compact(needed) },
      { apiVersion, kind: `${kind}Binding`, metadata, roleRef: { apiGroup, kind, name }, subjects },
    ];
  });
  return [{ apiVersion: 'v1', kind: 'ServiceAccount', metadata: account }, ...roles];
}

/**
 * Roles for the people who use an operator's kinds. They are bound to no one and join no built-in
 * role, since whoever may write such an object directs the operator's rights.
 */
export function userRolesOf(name: string, kinds: readonly Resource[]): Manifest[] {
  if (kinds.length === 0) return [];
  const read = ['get', 'list', 'watch'];
  const role = (suffix: string, verbs: string[], scaleVerbs: string[]): Manifest => {
    const rules = kinds.flatMap(({ group, plural, subresources = [] }) => {
      const on = (path: string, verbs: string[]): PolicyRule[] =>
        singleRules({ apiGroups: [group], resources: [plural + path], verbs });
      return [
        ...on('', verbs),
        ...subresources.flatMap((it) => on(`/${it}`, it === 'scale' ? scaleVerbs : ['get'])),
      ];
    });
    const metadata = { name: `${name}-${suffix}` };
    return { apiVersion, kind: 'ClusterRole', metadata, rules: compact(rules) };
  };
  return [
    role('viewer', read, ['get']),
    role('editor', [...verbOrder, 'deletecollection'], ['get', 'update', 'patch']),
  ];
}

/** One rule for each verb on each resource. */
function singleRules(rule: PolicyRule): PolicyRule[] {
  const { apiGroups = [], resources = [], resourceNames, nonResourceURLs, verbs } = rule;
  const targets = [
    ...apiGroups.flatMap((group) =>
      resources.map((resource) => ({ apiGroups: [group], resources: [resource], resourceNames })),
    ),
    ...(nonResourceURLs ? [{ nonResourceURLs }] : []),
  ];
  return targets.flatMap((target) => verbs.map((verb) => ({ ...target, verbs: [verb] })));
}

/** Joins the verbs of each resource, then the resources of a group that have the same verbs. */
function compact(rules: readonly PolicyRule[]): PolicyRule[] {
  const rank = (verb: string): number => verbOrder.indexOf(verb) + 1 || verbOrder.length + 1;
  const byResource = join(rules, 'verbs', (a, b) => rank(a) - rank(b));
  const title = (rule: PolicyRule): string => [rule.apiGroups ?? '~', rule.resources].join(' ');
  return join(byResource, 'resources').sort((a, b) => (title(a) < title(b) ? -1 : 1));
}

function join(
  rules: readonly PolicyRule[],
  list: 'verbs' | 'resources',
  order?: (a: string, b: string) => number,
): PolicyRule[] {
  const joined = new Map<string, PolicyRule>();
  for (const rule of rules) {
    const key = JSON.stringify({ ...rule, [list]: undefined });
    const values = new Set([...(joined.get(key)?.[list] ?? []), ...(rule[list] ?? [])]);
    joined.set(key, values.size > 0 ? { ...rule, [list]: [...values].sort(order) } : rule);
  }
  return [...joined.values()];
}
