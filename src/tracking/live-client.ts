import { isRelayed, keyOf, subresourceOf } from '../client/paths.js';
import type { LogOptions } from '../client/pod-types.js';
import type { Client } from '../client/types.js';
import type { SecretRedactor } from '../objects/secret-redactor.js';
import type { ObjectRef } from '../objects/types.js';
import { isOutage, isOutageOfRelay } from './failures.js';
import type { CallObserver } from './observer.js';

/** The part of a `TrackedClient` that `ctx.live` is built on. */
interface CallRunner {
  readonly options: {
    readonly name: string;
    readonly namespace: string | undefined;
    readonly observer?: CallObserver;
    readonly redactor?: SecretRedactor;
  };
  readonly client: Client;
  call<T>(work: () => Promise<T>, isFailure: (error: unknown) => boolean): Promise<T>;
  noteError(error: unknown, isFailure: (error: unknown) => boolean): void;
}

/**
 * `ctx.live`. Its reads bypass the cache and subscribe to nothing. In every other way each method is
 * a call of the run: the run waits for it, and fails if it failed and nothing awaited it.
 */
export function createLiveClient(runner: CallRunner): Client {
  const { name, namespace, observer, redactor } = runner.options;
  // A caught refusal is an answer here, in any cluster. Only an outage counts against the cluster.
  const call = <T>(work: (client: Client) => Promise<T>, subresource?: string): Promise<T> =>
    runner.call(() => work(runner.client), isRelayed(subresource) ? isOutageOfRelay : isOutage);

  // The run does not wait for a stream, which its reader may leave unfinished.
  async function* stream<T>(
    open: (client: Client) => AsyncIterable<T>,
    objectsOf: (item: T) => unknown,
    isFailure = isOutage,
  ): AsyncIterable<T> {
    const items = await call(async (client) => open(client));
    try {
      for await (const item of items) {
        redactor?.addFrom(objectsOf(item));
        yield item;
      }
    } catch (error) {
      runner.noteError(error, isFailure);
      throw error;
    }
  }

  return {
    get: (kind, ref, options) =>
      call(async (client) => {
        const object = await client.get(kind, ref, options);
        observer?.liveRead(name, kind, keyOf(kind, ref, namespace));
        return object;
      }),
    list: (kind, options) =>
      call(async (client) => {
        const objects = await client.list(kind, options);
        observer?.liveRead(name, kind, options ?? {});
        return objects;
      }),
    pages: (...args) =>
      stream(
        (client) => client.pages(...args),
        (page) => page.items,
      ),
    watch: (...args) =>
      stream(
        (client) => client.watch(...args),
        (event) => 'object' in event && event.object,
      ),
    create: (...args) => call((client) => client.create(...args)),
    update: (...args) => call((client) => client.update(...args)),
    patch: (...args) => call((client) => client.patch(...args)),
    apply: (...args) => call((client) => client.apply(...args)),
    delete: (...args) => call((client) => client.delete(...args)),
    deleteAll: (...args) => call((client) => client.deleteAll(...args)),
    subresource: (...args) => call((client) => client.subresource(...args), args[2]),
    request: (...args) => call((client) => client.request(...args), subresourceOf(args[0])),
    exec: (...args) => call((client) => client.exec(...args), 'exec'),
    logs: (pod: ObjectRef, options: LogOptions & { follow?: boolean } = {}) =>
      (options.follow
        ? stream(
            (client) => client.logs(pod, { ...options, follow: true }),
            () => undefined,
            isOutageOfRelay,
          )
        : call((client) => client.logs(pod, options as LogOptions), 'log')) as never,
    portForward: (...args) => call((client) => client.portForward(...args), 'portforward'),
    evict: (...args) => call((client) => client.evict(...args), 'eviction'),
    kind: (...args) => call((client) => client.kind(...args)),
    kinds: (...args) => call((client) => client.kinds(...args)),
  };
}
