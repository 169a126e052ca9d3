import { KubeloopError, matchesLabels, type LabelQuery, type ObjectMeta } from '../../../index.js';
import { isRecord } from '../../shared.js';
import type { ClusterOverrides, Override } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import { fieldsOf, listIn, selectorOf } from './annotations.js';
import { without } from './json.js';
import type { Member } from './placement.js';

interface SelectorOverrides {
  readonly clusterSelector: LabelQuery;
  readonly clusterOverrides: readonly Override[];
}

const fixedPaths = ['/metadata/name', '/metadata/namespace', '/metadata/generateName', '/kind'];

/** `spec.overrides` by cluster. Throws if any entry is invalid. */
export function namedOverrides(
  items: readonly ClusterOverrides[] | undefined,
): Map<string, readonly Override[]> {
  const byCluster = new Map<string, readonly Override[]>();
  for (const { clusterName = '', clusterOverrides } of items ?? []) {
    if (byCluster.has(clusterName))
      throw new KubeloopError(`spec.overrides lists cluster "${clusterName}" twice; merge the two`);
    byCluster.set(clusterName, checked(clusterOverrides ?? [], `cluster "${clusterName}"`));
  }
  return byCluster;
}

export function selectorOverrides(metadata: ObjectMeta): SelectorOverrides[] {
  return listIn(metadata, kubeloopAnnotations.overrides, (item) => {
    const given = fieldsOf(item, 'clusterSelector', 'clusterOverrides');
    if (!Array.isArray(given.clusterOverrides))
      throw new KubeloopError('clusterOverrides must be a list');
    return {
      clusterSelector: selectorOf(given.clusterSelector),
      clusterOverrides: checked(given.clusterOverrides.map(overrideOf), 'this selector'),
    };
  });
}

export function overridesMatching(items: readonly SelectorOverrides[], member: Member): Override[] {
  return items
    .filter(({ clusterSelector }) => matchesLabels(clusterSelector, member.labels))
    .flatMap(({ clusterOverrides }) => clusterOverrides);
}

function overrideOf(item: unknown): Override {
  // The error does not name the unknown field: in YAML, it may be the rest of a secret value after
  // a comma.
  if (!isRecord(item) || Object.keys(without(item, ['op', 'path', 'value'])).length > 0)
    throw new KubeloopError(
      'an override has op, path and value only; put text with commas in quotes',
    );
  const { op = '', path, value } = item;
  if (typeof path === 'string' && typeof op === 'string') return { op, path, value };
  throw new KubeloopError('an override needs a path, and its op and path are text');
}

function checked(overrides: readonly Override[], whose: string): readonly Override[] {
  const seen = new Set<string>();
  for (const { path } of overrides) {
    if (fixedPaths.includes(path))
      throw new KubeloopError(`${path} cannot be overridden; remove it for ${whose}`);
    if (seen.has(path)) throw new KubeloopError(`${path} is overridden twice for ${whose}`);
    seen.add(path);
  }
  return overrides;
}
