/*
 * What a namespace stores of its initialization.
 *
 * Whoever may create or edit a namespace can set its labels and annotations, but not its status. So the
 * record that counts is a condition. The label is for those who wait on it, and the annotations are a
 * copy for backups, which drop the status. `take-over.ts` says when that copy is believed.
 */
import type { Condition, KubernetesObject } from '../../../index.js';
import { findCondition } from '../../../status.js';
import type { WithConditions } from '../../shared.js';

export const initializedLabel = 'kubeloop.dev/initialized';
const conditionType = 'kubeloop.dev/Initialized';

export const annotations = {
  /** The entry of each target that has finished, with commas between. */
  finished: 'kubeloop.dev/initialized-by',
  /** The names of the targets that the release waits for. */
  pending: 'kubeloop.dev/init-pending',
  /** A line `<target>: <cause>` for each target that fails. */
  failures: 'kubeloop.dev/init-failures',
  firstUid: 'kubeloop.dev/init-uid',
} as const;

export interface InitRecord {
  readonly isReleased: boolean;
  /** The entries of the targets that have finished or, before the release, that are under way. */
  readonly targets: readonly string[];
  /** The names of targets that it was waiting for in a backup, and that have not been seen since. */
  readonly awaited: readonly string[];
  /** The namespace's UID before any restore from backup. */
  readonly firstUid: string;
}

/** `<name>/<uid>` of a target. */
export const entryOf = ({ metadata }: KubernetesObject): string =>
  `${metadata.name}/${metadata.uid}`;
export const nameIn = (entry: string): string => entry.split('/')[0]!;

const split = (list = ''): string[] => list.split(',').filter(Boolean);

export const isLabelled = ({ metadata }: KubernetesObject): boolean =>
  metadata.labels?.[initializedLabel] === 'true';

export function recordOf(namespace: KubernetesObject): InitRecord | undefined {
  const { status, message = '' } = findCondition(namespace, conditionType) ?? {};
  const [, firstUid, targets, awaited = ''] =
    /^tenant (\S*), targets \[(.*?)\](?:, awaits \[(.*)\])?$/.exec(message) ?? [];
  if (!firstUid) return undefined;
  return {
    isReleased: status === 'True',
    targets: split(targets),
    awaited: split(awaited),
    firstUid,
  };
}

/** What the label and the annotations say of a namespace that has no condition. */
export function claimedRecordOf(namespace: KubernetesObject): InitRecord | undefined {
  if (recordOf(namespace)) return undefined;
  const { uid, annotations: given = {} } = namespace.metadata;
  const isReleased = isLabelled(namespace);
  const [firstUid, failures] = [given[annotations.firstUid], given[annotations.failures]];
  if (!isReleased && !firstUid && !failures) return undefined;
  const isPlain = (text = ''): boolean => /^[\w./-]+$/.test(text);
  // Release 0.1.0 noted only the targets that failed.
  const failing = (!isReleased && failures?.match(/^[^:\n]+(?=: )/gm)) || [];
  return {
    isReleased,
    targets: isReleased ? split(given[annotations.finished]).filter(isPlain) : [],
    awaited: [...new Set([...split(given[annotations.pending]), ...failing])].filter(isPlain),
    firstUid: isPlain(firstUid) ? firstUid! : uid,
  };
}

type Changes = Readonly<Record<string, string | undefined>>;

/**
 * The merge patch of `/status`, which also takes metadata, or `undefined` if nothing differs. The labels
 * chose the targets, so it fails if the namespace has changed since.
 */
export function patchFor(
  namespace: WithConditions,
  wanted: {
    readonly record?: InitRecord;
    readonly labels?: Changes;
    readonly annotations?: Changes;
  },
): { metadata: object; status: object | undefined } | undefined {
  const { metadata } = namespace;
  const changed = (part: 'labels' | 'annotations'): object | undefined => {
    const entries = Object.entries(wanted[part] ?? {}).filter(
      ([key, value]) => metadata[part]?.[key] !== value,
    );
    return entries.length > 0
      ? Object.fromEntries(entries.map(([key, it]) => [key, it ?? null]))
      : undefined;
  };
  const [labels, notes] = [changed('labels'), changed('annotations')];
  const conditions = wanted.record && conditionsWith(namespace, wanted.record);
  if (!labels && !notes && !conditions) return undefined;
  return {
    metadata: { resourceVersion: metadata.resourceVersion, labels, annotations: notes },
    status: conditions && { conditions },
  };
}

function conditionsWith(namespace: WithConditions, record: InitRecord): Condition[] | undefined {
  const before = findCondition(namespace, conditionType);
  const [status, reason] = record.isReleased
    ? (['True', 'Released'] as const)
    : (['False', 'Pending'] as const);
  const awaits = record.awaited.length > 0 ? `, awaits [${record.awaited.join()}]` : '';
  const message = `tenant ${record.firstUid}, targets [${record.targets.join()}]${awaits}`;
  if (before?.status === status && before.message === message) return undefined;
  const lastTransitionTime =
    before?.status === status
      ? before.lastTransitionTime
      : `${new Date().toISOString().slice(0, 19)}Z`;
  const others = namespace.status?.conditions?.filter(({ type }) => type !== conditionType) ?? [];
  return [...others, { type: conditionType, status, reason, message, lastTransitionTime }];
}
