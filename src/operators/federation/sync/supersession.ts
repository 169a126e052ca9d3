import { setMaxListeners } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { KubeloopError, type BaseContext } from '../../../index.js';
import type { FederatedObject } from '../api/federated.js';
import { readLimit } from '../reads.js';
import type { NamespaceLimit } from '../rules/placement.js';
import type { Setup } from '../rules/setup.js';

/**
 * How long members may still answer after a newer change. Without it, quick edits would cancel
 * healthy writes.
 */
const gracePeriodMs = 250;

export interface Supersession {
  /** Aborts when the run stops waiting for members that have not answered. */
  readonly signal: AbortSignal;
  /**
   * The members that the run is waiting for. The work keeps this up to date, for the abort's
   * message.
   */
  readonly pending: Set<string>;
}

/**
 * Runs the work with a signal that aborts shortly after the object, or its namespace's placement,
 * has changed again. One key never runs twice at once, so a member that hangs would otherwise keep
 * the newer change from all the others.
 */
export async function untilSuperseded<T>(
  setup: Setup,
  { object, limit }: { readonly object: FederatedObject; readonly limit: NamespaceLimit },
  ctx: BaseContext,
  work: (supersession: Supersession) => Promise<T>,
): Promise<T> {
  const { namespace, name } = object.metadata;
  const superseded = new AbortController();
  const pending = new Set<string>();
  // There is one listener for each member.
  setMaxListeners(0, superseded.signal);
  const hasChanged = async (): Promise<boolean> => {
    const latest = await ctx.get(setup.type.federated, name);
    const latestLimit = await readLimit(ctx, setup, namespace);
    return !isDeepStrictEqual(intentOf(latest, latestLimit), intentOf(object, limit));
  };
  const abort = (): void => {
    const late = [...pending].map((it) => `cluster "${it}"`).join(' and ');
    superseded.abort(new KubeloopError(`${late} had not answered when the object changed again`));
  };

  let timer: NodeJS.Timeout | undefined;
  let isFinished = false;
  // A change in a member wakes the key too, and that is no reason to give up on the others.
  const stopListening = ctx.onWake(async () => {
    if (timer || !(await hasChanged().catch(() => false))) return;
    if (!isFinished) timer ??= setTimeout(abort, gracePeriodMs).unref();
  });
  try {
    return await work({ signal: superseded.signal, pending });
  } finally {
    isFinished = true;
    stopListening();
    clearTimeout(timer);
  }
}

/** What the user has asked for. Annotations count, because an edit of them moves no generation. */
function intentOf(object: FederatedObject | undefined, limit: NamespaceLimit): unknown {
  const { generation, annotations } = object?.metadata ?? {};
  return [generation, annotations, typeof limit === 'string' ? limit : limit.spec?.placement];
}
