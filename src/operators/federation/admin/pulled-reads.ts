// The host cannot call a pulled member, so the commands tell what they can from its Works.

import { isDeepStrictEqual } from 'node:util';
import { Secret } from '../../../api/core/v1.js';
import { KubeloopError, type ObjectKey, type Resource } from '../../../index.js';
import { computeStatus, type StatusRule } from '../../../status.js';
import { keyOf, messageOf } from '../../shared.js';
import { Work, workLabels } from '../api/work.js';
import { manifestIn, workKeyOf } from '../pull/works.js';
import { copyOf } from '../rules/json.js';
import type { ObjectBuilder } from '../rules/object-builder.js';
import { isAnswered, kindLabelOf, reportedCopyOf } from '../rules/work.js';
import type { Host, MemberAccess } from './host.js';

interface ReportedHealth {
  readonly health: string;
  readonly reason?: string;
}

/** The health of a pulled member's copies by their key, as its agent last reported them. */
export async function readReportedHealth(
  host: Host,
  member: MemberAccess,
  target: Resource,
  { namespace, rules }: { readonly namespace?: string; readonly rules?: readonly StatusRule[] },
): Promise<Map<string, ReportedHealth>> {
  if (!member.isReady) throw new KubeloopError(`cluster "${member.name}" is not ready`);
  const labels = {
    [workLabels.kind]: kindLabelOf(target),
    ...(namespace && target.scope === 'Namespaced' && { [workLabels.namespace]: namespace }),
  };
  const works = await host.client.list(Work, { namespace: member.workNamespace, labels });
  return new Map(works.map((work) => [keyOf(work.spec.target), healthOf(work, rules)]));
}

function healthOf(work: Work, rules: readonly StatusRule[] | undefined): ReportedHealth {
  if (!isAnswered(work))
    return { health: 'InProgress', reason: 'its agent has not reported on the last order yet' };
  const copy = reportedCopyOf(work);
  if (!copy) return { health: 'NotFound' };
  try {
    const { kindHasStatus } = work.status!;
    const { status, message } = computeStatus(copy, { rules, kindHasStatus });
    return { health: status, reason: status === 'Current' ? undefined : message };
  } catch (error) {
    return { health: 'Unknown', reason: messageOf(error) };
  }
}

/** How a pulled member's order would change. There is no `builder` if the member is not placed. */
export async function diffOrder(
  host: Host,
  member: MemberAccess,
  target: Resource,
  key: ObjectKey,
  builder: ObjectBuilder | undefined,
) {
  const workKey = workKeyOf({ namespace: host.namespace, type: { target } }, member.name, key);
  const work = await host.client.get(Work, workKey);
  if (!builder) return { action: work?.status?.copy ? 'orderRemoval' : 'notPlaced' } as const;
  const order = work?.spec.order === 'Apply' ? work.spec : undefined;
  const before = order?.manifestId
    ? manifestIn(await host.client.get(Secret, workKey))?.manifest
    : order?.manifest;
  const after = copyOf(builder.build(member).object);
  if (isDeepStrictEqual(before, after)) return { action: 'sameOrder' } as const;
  return { action: 'order', before: before ?? {}, after } as const;
}
