import type { BaseContext, ObjectKey } from '../../../index.js';
import { PulledCopy } from '../pull/pulled-copy.js';
import type { Setup } from '../rules/setup.js';
import { MemberObject } from './member-object.js';

/** One copy in one member. Both sorts have the same calls for taking it out. */
export type MemberCopy = MemberObject | PulledCopy;

export function copyIn(
  { setup, ctx, signal }: { setup: Setup; ctx: BaseContext; signal?: AbortSignal },
  key: ObjectKey,
  { name, isPulled }: { readonly name: string; readonly isPulled: boolean },
  uid: string,
): MemberCopy {
  if (!isPulled) return new MemberObject(setup, key, ctx, name, signal);
  const source = { kind: setup.type.federated.kind, uid };
  return new PulledCopy(setup, key, ctx, name, source);
}
