import type { BaseContext } from '../../../index.js';

/** The federation's hub, among the agent's clusters. The runtime's `HUB` is the member itself. */
export const hubName = 'hub';

/** Whether to ask the hub, to wait for its first answer, or to work without it. A change wakes the key. */
export async function readHubState(ctx: BaseContext): Promise<'there' | 'connecting' | 'away'> {
  const state = (await ctx.clusters())[0]?.state ?? 'connecting';
  if (state === 'connecting') return state;
  return state === 'ready' || state === 'slow' ? 'there' : 'away';
}
