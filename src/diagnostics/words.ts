import { HUB } from '../definition/entries.js';
import { formatGroupKind } from '../objects/resource.js';
import { formatKey, type GroupKind, type ObjectKey } from '../objects/types.js';
import { formatDuration } from '../support/duration.js';
import type { Author, WakeReason, ChangeReason, Topic } from '../tracking/wake-reason.js';
import { changedFields, formatField } from './fields.js';

const maxFields = 6;
const maxCompared = 64;

export function inCluster(cluster: string): string {
  return cluster === HUB ? '' : ` in cluster "${cluster}"`;
}

/** Such as `ConfigMap shop/settings in cluster "east"`. */
export function describeObject(cluster: string, kind: GroupKind, key: ObjectKey): string {
  return `${kind.kind} ${formatKey(key)}${inCluster(cluster)}`;
}

export function describeAuthor({ controller, kind, key }: Author): string {
  return `controller "${controller}" for ${describeObject(key.cluster, kind, key)}`;
}

/** The names of the fields that differ, never their values. */
export function describeFields(before: unknown, after: unknown, max = maxFields): string[] {
  const paths = changedFields(before, after, maxCompared);
  let names: string[];
  // If there are too many, their parent fields are named instead.
  let depth = Math.max(2, ...paths.map((path) => path.length));
  do names = [...new Set(paths.map((path) => formatField(path.slice(0, depth))))];
  while (names.length > maxFields && --depth >= 2);
  if (paths.length === maxCompared) names.push('…');
  return names.length > max ? [...names.slice(0, max), '…'] : names;
}

/** None for what a `transform` made, since the object on the server need not have its fields. */
export function describeChangedFields(
  { before, after, isTransformed }: ChangeReason,
  max?: number,
): string[] | undefined {
  return before && after && !isTransformed ? describeFields(before, after, max) : undefined;
}

/** In a few words, without the fields of a change. */
export function describeWakeReason(reason: WakeReason): string {
  switch (reason.type) {
    case 'change':
      return describeChange(reason);
    case 'start':
      return 'first run: the object was there when the controller took it on';
    case 'trigger':
      return 'a trigger woke it';
    case 'retry':
      return `a retry after ${formatDuration(reason.delay)}`;
    case 'requeue':
      return `requeueAfter of ${formatDuration(reason.delay)}`;
    case 'resync':
      return 'the periodic resync';
    case 'cache':
      return `the cache of ${reason.kind.kind}${inCluster(reason.cluster)} changed its state`;
    case 'recovery':
      return `${describeCluster(reason.cluster)} answers again`;
    case 'kind':
      return `the kind ${formatGroupKind(reason.kind)}${inCluster(reason.cluster)} came, went or changed`;
    case 'members':
      return reason.cluster
        ? `cluster "${reason.cluster}" joined, left or was replaced`
        : 'the member clusters changed';
    case 'more':
      return 'and more changes';
  }
}

export function describeTopic(topic: Topic): string {
  switch (topic.type) {
    case 'recovery':
      return `the recovery of ${describeCluster(topic.cluster)}`;
    case 'kind':
      return `the kind ${formatGroupKind(topic.kind)}${inCluster(topic.cluster)}`;
    case 'members':
      return topic.cluster ? describeCluster(topic.cluster) : 'the member clusters';
  }
}

function describeCluster(name: string): string {
  return name === HUB ? 'the hub' : `cluster "${name}"`;
}

function describeChange({ cluster, kind, before, after, author }: ChangeReason): string {
  const what = !before ? 'appeared' : after ? 'changed' : 'went away';
  const object = describeObject(cluster, kind, (after ?? before)!.metadata);
  return `${object} ${what}${author ? `, through ${describeAuthor(author)}` : ''}`;
}
