import { isBuiltInGroup } from '../resource.js';
import type { ComputeOptions } from './options.js';
import { inProgress, type Verdict } from './result.js';
import type { Subject } from './subject.js';

/** Long enough for a running controller to answer, and short enough to sit through if none does. */
const firstStatusGraceMs = 10_000;

/** InProgress for a custom resource whose controller may be about to write its first status. */
export function awaitedFirstStatus(subject: Subject, options: ComputeOptions): Verdict | undefined {
  if (options.kindHasStatus === false || isBuiltInGroup(subject.group)) return undefined;
  const isEmpty = (value: unknown): boolean =>
    value === '' || (typeof value === 'object' && Object.keys(value ?? {}).length === 0);
  // A schema's defaults may give a new object a status such as `{conditions: []}`.
  const fields = Object.values(subject.value('status') ?? {});
  if (options.waitForFirstStatus ? fields.length > 0 : !fields.every(isEmpty)) return undefined;
  const waiting = inProgress('AwaitingFirstStatus', `${subject.kind} has no status yet`);
  if (options.waitForFirstStatus) return waiting;
  const changesAt = Date.parse(subject.text('metadata.creationTimestamp')) + firstStatusGraceMs;
  return (options.now?.getTime() ?? Date.now()) < changesAt ? { ...waiting, changesAt } : undefined;
}
