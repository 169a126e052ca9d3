import { isDeepStrictEqual } from 'node:util';
import type { KubernetesObject } from '../../index.js';
import {
  computeStatus,
  type ComputeOptions,
  type Condition,
  type StatusResult,
} from '../../status.js';
import { isRecord, messageOf } from '../shared.js';
import { excerpt, excerptConditions } from './excerpt.js';
import { isConfigConnector, textOf } from './members.js';

/** All that is kept of an object. */
export interface Summary extends Omit<StatusResult, 'decidedBy'> {
  /** Absent where there was no object to judge. */
  readonly decidedBy?: StatusResult['decidedBy'];
  readonly sourceHash?: string;
  /** The inventory that owns it, or the empty text. Absent where there is no object. */
  readonly owner?: string;
  /** Conditions of its own that its entry shows. */
  readonly copied?: readonly Condition[];
  /** What holds from `changesAt` on. */
  readonly later?: StatusResult;
}

/** The owner is compared with a label's value, of at most 63 bytes, so cutting it changes no result. */
const maxOwnerBytes = 256;

export function summarize(object: KubernetesObject, options: ComputeOptions): Summary {
  try {
    const result = briefStatus(object, options);
    const { annotations } = object.metadata;
    const { status, message, conditions, changesAt, decidedBy } = result;
    return {
      status,
      message,
      conditions,
      changesAt,
      decidedBy,
      owner: excerpt(textOf(annotations?.['config.k8s.io/owning-inventory']), maxOwnerBytes),
      sourceHash: textOf(annotations?.['configmanagement.gke.io/token']).slice(0, 7) || undefined,
      copied: copiedConditions(object, result),
      later: changesAt ? briefStatus(object, { ...options, now: new Date(changesAt) }) : undefined,
    };
  } catch (error) {
    return { status: 'Unknown', message: briefMessageOf(error), conditions: [], owner: '' };
  }
}

function briefStatus(object: KubernetesObject, options: ComputeOptions): StatusResult {
  const { status, message, conditions, changesAt, decidedBy } = computeStatus(object, options);
  return {
    status,
    message: excerpt(message),
    conditions: excerptConditions(conditions),
    changesAt,
    decidedBy,
  };
}

/** The transform that makes a cache keep summaries. */
export function keepSummary(
  options: ComputeOptions,
): (object: KubernetesObject) => { summary: Summary } {
  return (object) => ({ summary: summarize(object, options) });
}

/** The summary in an object that `keepSummary` has left. */
export const summaryIn = (object: KubernetesObject): Summary =>
  (object as KubernetesObject & { summary: Summary }).summary;

/** Whether an edit can change an entry. Labels cannot, nor can the message of a rollout's next step. */
export function changesEntry(before: KubernetesObject, after: KubernetesObject): boolean {
  const shown = ({ message: _message, conditions, ...rest }: Summary): unknown[] => [
    rest,
    rest.status === 'Failed' ? conditions : conditions[0]?.reason,
  ];
  return !isDeepStrictEqual(shown(summaryIn(before)), shown(summaryIn(after)));
}

export function summaryAt(summary: Summary, now: number): Summary {
  const { changesAt = Infinity, later } = summary;
  return now < changesAt ? summary : { ...summary, ...later };
}

export function briefMessageOf(error: unknown): string {
  return excerpt(messageOf(error));
}

/** Config Connector explains a delay in its own conditions alone. */
function copiedConditions(object: KubernetesObject, result: StatusResult): Condition[] | undefined {
  const [group = ''] = object.apiVersion.split('/');
  if (!isConfigConnector({ group }) || ['Current', 'Failed'].includes(result.status)) {
    return undefined;
  }
  const own = (object as { status?: { conditions?: unknown } }).status?.conditions;
  if (!Array.isArray(own) || !own.every(isReadable)) return [...result.conditions];
  return excerptConditions(
    own.map(({ type, status, reason, message, lastTransitionTime }) => ({
      type: textOf(type),
      status: textOf(status),
      reason: textOf(reason),
      message: textOf(message),
      lastTransitionTime: lastTransitionTime ?? undefined,
    })),
  );
}

/** Whether the server would accept the condition. One invalid timestamp fails the whole status write. */
function isReadable(item: unknown): item is Condition {
  if (!isRecord(item)) return false;
  const { lastTransitionTime: time } = item;
  if (time === undefined || time === null) return true;
  const form = /^(\d{4}-\d\d-\d\d)T([01]\d|2[0-3])(:[0-5]\d){2}(\.\d{1,9})?(Z|[+-]\d\d:\d\d)$/;
  const day = form.exec(textOf(time))?.[1];
  return day !== undefined && (new Date(day).toJSON()?.startsWith(day) ?? false);
}
