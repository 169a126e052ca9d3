// A revision is what a federated object says of its copies, without their numbers of replicas:
// scaling is not a release, so it makes no revision and applies to whichever one a member runs.

import { stringifyJson } from '../../../index.js';
import { isRecord } from '../../shared.js';
import type { BoundSpec, ClusterOverrides, FederatedObject, Override } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import type { Holder, RevisionContent, RevisionProgress } from '../api/revision.js';
import { hashOf } from './hashes.js';
import { at, byText, copyOf, without } from './json.js';
import { selectorOverrides } from './overrides.js';
import { replicasPath } from './scheduling.js';

export interface Revision extends RevisionProgress {
  readonly content: RevisionContent;
}

/** Ordered by number, so the present revision is the last. */
export type History = readonly Revision[];

type Source = Pick<FederatedObject, 'metadata'> & { readonly spec?: BoundSpec };

/** How many revisions are kept, beside older ones that a member runs and the last good one. */
export const historyLimit = 10;

const flags: readonly string[] = [
  kubeloopAnnotations.propagateAnnotations,
  kubeloopAnnotations.followHost,
];

/** The annotations of a federated object that belong to its revision. */
export const revisionAnnotations = [...flags, kubeloopAnnotations.overrides];

const isScaling = ({ path }: Override): boolean => path === replicasPath;
const isRelease = (override: Override): boolean => !isScaling(override);

function only<T extends ClusterOverrides>(
  items: readonly T[] | undefined,
  test: (override: Override) => boolean,
) {
  return (items ?? [])
    .map((item) => ({ ...item, clusterOverrides: item.clusterOverrides?.filter(test) ?? [] }))
    .filter(({ clusterOverrides }) => clusterOverrides.length > 0);
}

function overridesAnnotation(items: readonly unknown[]): Record<string, string> {
  return items.length > 0 ? { [kubeloopAnnotations.overrides]: stringifyJson(items) } : {};
}

export function contentOfRevision({ metadata, spec }: Source): RevisionContent {
  const { template } = spec ?? {};
  const given = Object.entries(metadata.annotations ?? {});
  return copyOf({
    template: isRecord(template?.spec)
      ? { ...template, spec: without(template.spec, ['replicas']) }
      : template,
    overrides: only(spec?.overrides, isRelease).sort((a, b) =>
      byText(a.clusterName ?? '', b.clusterName ?? ''),
    ),
    overrideRules: spec?.overrideRules,
    annotations: {
      ...Object.fromEntries(given.filter(([name]) => flags.includes(name))),
      ...overridesAnnotation(only(selectorOverrides(metadata), isRelease)),
    },
  });
}

export function revisionIdOf(content: RevisionContent): string {
  return hashOf(content).slice(0, 16);
}

/** The object as it would be with this content, and its present placement and replicas. */
export function atRevision<T extends Source>(object: T, content: RevisionContent): T {
  const { metadata, spec } = object;
  const replicas = at(spec?.template, 'spec', 'replicas');
  const template =
    replicas !== undefined && isRecord(content.template?.spec)
      ? { ...content.template, spec: { ...content.template.spec, replicas } }
      : content.template;
  const named = new Map<string | undefined, Override[]>();
  for (const it of [...only(content.overrides, isRelease), ...only(spec?.overrides, isScaling)])
    named.set(it.clusterName, [...(named.get(it.clusterName) ?? []), ...it.clusterOverrides]);
  const overrides = [...named].map(([clusterName, clusterOverrides]) => ({
    clusterName,
    clusterOverrides,
  }));
  const annotations = {
    ...without(metadata.annotations, revisionAnnotations),
    ...content.annotations,
    ...overridesAnnotation([
      ...selectorOverrides({ annotations: content.annotations }),
      ...only(selectorOverrides(metadata), isScaling),
    ]),
  };
  return {
    ...object,
    metadata: { ...metadata, annotations },
    spec: {
      ...spec,
      template,
      overrides: overrides.length > 0 ? overrides : undefined,
      overrideRules: content.overrideRules,
    },
  };
}

export function lastGood(history: History): Revision | undefined {
  return history.findLast(({ good }) => good);
}

export function revisionIn(history: History, member: string): Revision | undefined {
  return history.find(({ clusters }) => clusters.some(({ name }) => name === member));
}

export function holderIn(revision: Revision | undefined, member: string): Holder | undefined {
  return revision?.clusters.find(({ name }) => name === member);
}

/**
 * The history with this content as its present revision. One that comes back must pass the stages
 * again, unless it is the last good one.
 */
export function withPresent(history: History, content: RevisionContent): History {
  const id = revisionIdOf(content);
  const latest = history.at(-1);
  if (latest?.id === id) return history;
  const present = {
    id,
    content,
    number: (latest?.number ?? 0) + 1,
    clusters: history.find((it) => it.id === id)?.clusters ?? [],
    good: lastGood(history)?.id === id || undefined,
  };
  return [...history.filter((it) => it.id !== id), present];
}

export function withProgress(history: History, progress: Partial<RevisionProgress>): History {
  return history.with(-1, { ...history.at(-1)!, ...progress });
}

/** Records the revision that each of these members runs now. */
export function withHolders(
  history: History,
  holders: readonly (Holder & { readonly id: string | undefined })[],
): History {
  const moved = new Set(holders.map(({ name }) => name));
  return history.map((revision) => ({
    ...revision,
    clusters: [
      ...revision.clusters.filter(({ name }) => !moved.has(name)),
      ...holders.flatMap(({ id, ...holder }) => (id === revision.id ? holder : [])),
    ].sort((a, b) => byText(a.name, b.name)),
  }));
}

export function pruned(history: History): History {
  const good = lastGood(history);
  return history.filter(
    (it, index) => index >= history.length - historyLimit || it === good || it.clusters.length > 0,
  );
}
