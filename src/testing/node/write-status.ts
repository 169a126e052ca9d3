import { isConflict } from '../../client/errors.js';
import type { Context, StatusUpdate } from '../../definition/types.js';
import type { KubernetesObject } from '../../objects/types.js';

/**
 * Writes a status whose conditions are from `keepingOthers`. A conflict leaves it to the next run,
 * since a retry would remove the conditions that others have set meanwhile.
 */
export async function writeStatus<T extends KubernetesObject>(
  ctx: Context<T>,
  status: StatusUpdate<T>,
): Promise<void> {
  try {
    // Merged conditions would get an `observedGeneration`, which a Deployment's cannot hold.
    await ctx.status(status, { conditions: 'replace', retryConflicts: false });
  } catch (error) {
    if (!isConflict(error)) throw error;
    ctx.requeueAfter(1000);
  }
}
