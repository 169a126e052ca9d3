import { setMaxListeners } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { KubeloopError, type BaseContext } from '../../../index.js';
import type { FederatedObject } from '../api/federated.js';
import { readLimit } from '../control/reads.js';
import type { NamespaceLimit } from '../rules/placement.js';
import type { Setup } from '../rules/setup.js';

/** How often a run that waits for a member looks for a newer change. */
const patience = 250;

export interface Wait {
  /** Aborts when members that have not answered are no longer waited for. */
  readonly signal: AbortSignal;
  /** The names of those members. */
  readonly pending: Set<string>;
}

/** Members that hang are given up once the object changes again, so that the others get that change. */
export async function untilSuperseded<T>(
  setup: Setup,
  { object, limit }: { readonly object: FederatedObject; readonly limit: NamespaceLimit },
  ctx: BaseContext,
  work: (wait: Wait) => Promise<T>,
): Promise<T> {
  const { namespace, name } = object.metadata;
  const superseded = new AbortController();
  const pending = new Set<string>();
  // Each member's call listens.
  setMaxListeners(0, superseded.signal);
  const look = async (): Promise<void> => {
    const latest = await ctx.get(setup.type.federated, name);
    const latestLimit = await readLimit(ctx, setup, namespace);
    if (isDeepStrictEqual(intentOf(latest, latestLimit), intentOf(object, limit))) return;
    const late = [...pending].map((it) => `cluster "${it}"`).join(' and ');
    superseded.abort(new KubeloopError(`${late} had not answered when the object changed again`));
  };
  const timer = setInterval(() => void look().catch(() => {}), patience);
  const stopLooking = (): void => clearInterval(timer);
  // The work of a run that was aborted may never end.
  ctx.signal.addEventListener('abort', stopLooking);
  try {
    return await work({ signal: superseded.signal, pending });
  } finally {
    ctx.signal.removeEventListener('abort', stopLooking);
    stopLooking();
  }
}

function intentOf(object: FederatedObject | undefined, limit: NamespaceLimit): unknown {
  const { generation, annotations } = object?.metadata ?? {};
  return [generation, annotations, typeof limit === 'string' ? limit : limit.spec?.placement];
}
