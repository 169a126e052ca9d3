import { isDeepStrictEqual } from 'node:util';
import type { Context, UnknownObject } from '../../../index.js';
import { sumStatus, type CopyState } from '../policy/sum-status.js';
import { codes } from '../rules/status.js';
import type { MemberSyncResult } from '../sync/sync-member.js';
import { templateVersionOf } from './record.js';

export function copyStatesOf(
  outcomes: readonly MemberSyncResult[],
  health: ReadonlyMap<string, string>,
): CopyState[] {
  return outcomes
    .filter(({ member }) => member.isPlaced)
    .map(({ member, copy, code }) => ({
      copy,
      isInSync: !code,
      isHealthy: health.get(member.name) === 'Current',
      isPaused: code === codes.paused,
    }));
}

export async function writeSummedStatus(
  template: UnknownObject,
  copies: readonly CopyState[],
  isScheduled: boolean,
  ctx: Context<UnknownObject>,
): Promise<void> {
  const status = sumStatus(template, copies, isScheduled);
  if (!status || isDeepStrictEqual(status, template.status)) return;
  const written = await ctx.status(status, { conditions: 'replace' });
  // Without a generation this changes the version that the binding must show, and wakes nothing.
  if (templateVersionOf(written) !== templateVersionOf(template)) ctx.requeueAfter(0);
}
