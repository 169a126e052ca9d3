import { podKind } from '../client/pod-calls.js';
import type { LogOptions, PodCalls } from '../client/pod-types.js';
import type { Client } from '../client/types.js';
import type { ObjectRef } from '../objects/types.js';
import { countsAsFailure, isOutageOfRelay } from './failures.js';
import type { TrackedClient } from './tracked-client.js';

/** The part of `ctx` that calls Pods. Unlike those of `ctx.live`, each call must be declared in `uses`. */
export function podCallsOf(tracked: TrackedClient): PodCalls {
  const call = <T>(
    pod: ObjectRef,
    subresource: string,
    work: (client: Client) => Promise<T>,
  ): Promise<T> =>
    tracked.call((cluster) => {
      const { namespace } = tracked.keyOf(podKind, pod);
      const need = { kind: podKind, namespace, subresource, mustBeListed: true };
      tracked.options.declaredKinds.resolve(cluster, need);
      return work(tracked.client);
    }, isFailure);

  // The run does not wait for a stream, which its reader may leave unfinished.
  async function* follow(pod: ObjectRef, options: LogOptions): AsyncIterable<string> {
    const lines = await call(pod, 'log', async (it) => it.logs(pod, { ...options, follow: true }));
    try {
      yield* lines;
    } catch (error) {
      tracked.noteError(error, isFailure);
      throw error;
    }
  }

  return {
    exec: (pod, ...rest) => call(pod, 'exec', (client) => client.exec(pod, ...rest)),
    logs: (pod: ObjectRef, options: LogOptions & { follow?: boolean } = {}) =>
      (options.follow
        ? follow(pod, options)
        : call(pod, 'log', (client) => client.logs(pod, options as LogOptions))) as never,
    portForward: (pod, ...rest) =>
      call(pod, 'portforward', (client) => client.portForward(pod, ...rest)),
    evict: (pod, ...rest) => call(pod, 'eviction', (client) => client.evict(pod, ...rest)),
  };
}

function isFailure(error: unknown, isHome: boolean): boolean {
  return isHome ? isOutageOfRelay(error) : countsAsFailure(error, isHome);
}
