// A Work shows what the hub wanted when it was written, which may be long ago: the hub's operator may
// have stopped since, or its etcd may have been restored. So the agent reports a random ID, and acts once
// the operator has given the order again with that ID. No two clocks are compared.

import { randomUUID } from 'node:crypto';
import { defineState, type BaseContext } from '../../../index.js';
import type { WorkSpec } from '../api/work.js';

const firstLifetimeMs = 30_000;
const maxLifetimeMs = 600_000;

interface Challenge {
  id?: string;
  madeAt: number;
  lifetimeMs: number;
}

const challenges = defineState('object', (): Challenge => ({
  madeAt: 0,
  lifetimeMs: firstLifetimeMs,
}));

/** The challenge to report, or `undefined` if the hub has just confirmed this order. */
export function challengeFor(ctx: BaseContext, { confirmation }: WorkSpec): string | undefined {
  const state = ctx.state(challenges);
  const now = ctx.now().getTime();
  if (state.id !== undefined) {
    if (confirmation !== state.id) return state.id;
    if (Math.abs(now - state.madeAt) <= state.lifetimeMs) return undefined;
    // Behind a long queue every answer is late, and the order must still get its turn.
    state.lifetimeMs = Math.min(2 * state.lifetimeMs, maxLifetimeMs);
  }
  state.madeAt = now;
  return (state.id = randomUUID());
}
