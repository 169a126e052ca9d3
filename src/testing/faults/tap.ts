import type { ApiReply, ApiRequest, ApiStream, Channel } from '../../client/channel.js';
import { ConnectionError, describeAction, refusal } from '../../client/errors.js';
import { valueAt } from '../../objects/json.js';
import { onAbort, pause, AbortScope } from '../../support/abort.js';
import type { Injector, InjectedFault } from './injector.js';
import { inCluster, isWrite, requestOf, type OperatorRequest } from './requests.js';
import { TappedWatch } from './watch.js';

/** The replica that a tap reports to. */
export interface TapOwner {
  readonly injector: Injector;
  readonly hasCrashed: boolean;
  crash(): void;
  /** A request about objects has begun or ended, or a watch event was delivered. */
  onActivity(): void;
  onRequest(request: OperatorRequest): void;
  /** The server has accepted a write, whatever the operator is told. */
  onWrite(write: OperatorRequest): void;
}

/** Stands between an operator and one server: it sees every request, and applies the faults. */
export class Tap implements Channel {
  readonly label: string;
  readonly formats: Channel['formats'];
  /** The same server, with no recording and no faults. */
  readonly direct: Channel;
  /** Whether the last health probe timed out. */
  isSilent = false;
  readonly #cluster: string;
  readonly #owner: TapOwner;
  readonly #underWay = new Set<{ readonly request: ApiRequest }>();
  readonly #writes = new Set<Promise<unknown>>();

  constructor(direct: Channel, cluster: string, owner: TapOwner) {
    this.label = direct.label;
    this.formats = direct.formats;
    // Streaming lists are turned off, so that a fault on lists and one on watches each hit what
    // they name.
    if (this.formats) this.formats.pagesOnly = true;
    this.direct = direct;
    this.#cluster = cluster;
    this.#owner = owner;
  }

  /** The requests that have no reply yet, in words. */
  get underWay(): string[] {
    return [...this.#underWay].map(
      ({ request }) => describeAction(request.action, request.path) + inCluster(this.#cluster),
    );
  }

  /** Resolves when the server has answered every write that was sent. */
  async writesAnswered(): Promise<void> {
    await Promise.allSettled(this.#writes);
  }

  async send(request: ApiRequest): Promise<ApiReply> {
    const seen = requestOf(this.#cluster, request);
    const isRead = request.method === 'GET' || request.protocols !== undefined;
    const reply = this.#track(request, seen, (fault) =>
      isRead ? this.direct.send(request) : this.#write(request, seen, fault),
    );
    await reply.catch(() => {});
    // A dead process runs no `catch` and no `finally`, so its call must never end.
    return !isRead && this.#owner.hasCrashed ? new Promise(() => {}) : reply;
  }

  watch(request: ApiRequest): Promise<ApiStream> {
    const seen = requestOf(this.#cluster, request)!;
    if (request.isEndless) return this.#track(request, seen, () => this.direct.watch(request));
    const { injector } = this.#owner;
    return this.#track(request, seen, async () => {
      const scope = new AbortScope(request.signal);
      const stream = await this.direct
        .watch({ ...request, signal: scope.signal })
        .catch((error: unknown) => {
          scope.release();
          throw error;
        });
      const watch = new TappedWatch(seen, {
        scope,
        lag: () => injector.lagOf(seen),
        arrived: () => injector.countEvent(seen),
        delivered: () => this.#owner.onActivity(),
        lost: () => this.#lost(request),
        expired: () =>
          refusal(410, { message: 'injected fault' }, request.action, this.#cannot(request)),
      });
      injector.watches.add(watch);
      onAbort(scope.signal, () => injector.watches.delete(watch));
      if (injector.refuses(this.#cluster)) watch.end('drop');
      return { contentType: stream.contentType, chunks: watch.relay(stream) };
    });
  }

  async #track<T>(
    request: ApiRequest,
    seen: OperatorRequest | undefined,
    send: (fault: InjectedFault | undefined) => Promise<T>,
  ): Promise<T> {
    const entry = { request };
    const isProbe = !seen && request.path === '/api';
    this.#underWay.add(entry);
    try {
      const reply = await send(await this.#admit(request, seen));
      this.isSilent = false;
      return reply;
    } catch (error) {
      if (isProbe) this.isSilent = request.signal?.aborted === true;
      throw error;
    } finally {
      this.#underWay.delete(entry);
      if (seen) this.#owner.onActivity();
    }
  }

  /**
   * Applies the faults that act before a request is sent, and returns the fault for `#write` to
   * finish.
   */
  async #admit(request: ApiRequest, seen?: OperatorRequest): Promise<InjectedFault | undefined> {
    const { injector, hasCrashed } = this.#owner;
    if (hasCrashed) return undefined;
    if (seen) this.#owner.onRequest(seen);
    if (injector.refuses(this.#cluster)) throw this.#lost(request);
    const fault = seen && injector.takeFault(seen);
    if (fault?.effect.type === 'fail') {
      // With details, a 404 is about the object and not its kind.
      const status = { message: 'injected fault', details: { kind: seen?.kind } };
      throw refusal(fault.effect.code, status, request.action, this.#cannot(request));
    }
    if (fault?.effect.type === 'delay') {
      const scope = new AbortScope(request.signal, fault.removed);
      await pause(fault.effect.ms, scope.signal);
      scope.release();
      request.signal?.throwIfAborted();
    }
    return fault;
  }

  async #write(
    request: ApiRequest,
    seen: OperatorRequest | undefined,
    fault: InjectedFault | undefined,
  ): Promise<ApiReply> {
    if (this.#owner.hasCrashed) throw this.#lost(request);
    const sending = this.direct.send(request);
    this.#writes.add(sending);
    try {
      const reply = await sending;
      if (seen && isWrite(seen) && !request.query?.dryRun) this.#owner.onWrite(named(seen, reply));
      return reply;
    } finally {
      this.#writes.delete(sending);
      if (fault?.effect.type === 'crash') this.#owner.crash();
      // oxlint-disable-next-line no-unsafe-finally -- a refusal is lost like any other reply
      if (fault?.effect.type === 'loseReply') throw this.#lost(request);
    }
  }

  #lost(request: ApiRequest): Error {
    return new ConnectionError(this.#cannot(request), 'the connection was lost (injected fault)');
  }

  #cannot({ action, path }: ApiRequest): string {
    return `cannot ${describeAction(action, path)} in ${this.label}`;
  }
}

function named(write: OperatorRequest, { body }: ApiReply): OperatorRequest {
  const name = valueAt(body, ['metadata', 'name']);
  return !write.name && typeof name === 'string' ? { ...write, name } : write;
}
