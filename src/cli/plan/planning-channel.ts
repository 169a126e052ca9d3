/*
 * A server as it would be after the plan's writes so far.
 *
 * Reads go to the server, and planned objects take the place of stored ones in the reply. Writes go to
 * `PlannedWrites`. Watches stay silent, so each cache keeps the objects of its list and of the plan's
 * own writes, and a plan of a busy cluster comes to an end.
 *
 * Safety does not rest on this file: all that it sends passes `client/dry-run-gate.ts`.
 */
import { metadataOf } from '../../cache/trim.js';
import type { ApiReply, ApiRequest, ApiStream, Channel } from '../../client/channel.js';
import { isRead, withQueryApart } from '../../client/dry-run-gate.js';
import type { Formats } from '../../client/formats.js';
import { parsePath, type ResourcePath } from '../../client/paths.js';
import { field, toPlainJson } from '../../objects/json.js';
import { formatKey, type KubernetesObject } from '../../objects/types.js';
import { onAbort } from '../../support/abort.js';
import type { PlannedState } from './planned-state.js';
import { PlannedWrites, type WriteListener } from './planned-writes.js';

export class PlanningChannel implements Channel {
  readonly label: string;
  readonly formats: Formats | undefined;
  /** Requests that have no reply yet. */
  underWay = 0;
  /** When one last succeeded, by `performance.now()`. */
  answeredAt = 0;
  readonly #server: Channel;
  readonly #state: PlannedState;
  readonly #writes: PlannedWrites;

  constructor(server: Channel, state: PlannedState, listener: WriteListener) {
    this.label = server.label;
    this.formats = server.formats;
    // A streaming list is a watch.
    if (this.formats) this.formats.pagesOnly = true;
    this.#server = server;
    this.#state = state;
    this.#writes = new PlannedWrites(server, state, listener);
  }

  async send(request: ApiRequest): Promise<ApiReply> {
    this.underWay++;
    try {
      const reply = await this.#answer(withQueryApart(request));
      this.answeredAt = performance.now();
      return reply;
    } finally {
      this.underWay--;
    }
  }

  async watch(request: ApiRequest): Promise<ApiStream> {
    const { action, signal } = request;
    if (action.verb !== 'watch') return this.#server.watch(request);
    const next = (): Promise<never> =>
      new Promise((_resolve, reject) => onAbort(signal, () => reject(signal!.reason)));
    return {
      contentType: 'application/json',
      chunks: { [Symbol.asyncIterator]: () => ({ next }) },
    };
  }

  async #answer(request: ApiRequest): Promise<ApiReply> {
    const target = request.protocols ? undefined : parsePath(request.path);
    if (!target) return this.#server.send(request);
    if (!isRead(request)) return this.#writes.send(request, target);
    if (!target.name) return this.#list(request, target);
    const isPlanned = this.#state.get(target) && (target.subresource ?? 'status') === 'status';
    if (!isPlanned) return this.#server.send(request);
    return { status: 200, body: toPlainJson(this.#writes.existing(request, target)) };
  }

  async #list(request: ApiRequest, target: ResourcePath): Promise<ApiReply> {
    if (!this.#state.in(target)) {
      const reply = await this.#server.send(request);
      // A write may have been planned meanwhile.
      if (!this.#state.in(target)) return reply;
    }
    const headers = { ...request.headers, accept: 'application/json' };
    const reply = await this.#server.send({ ...request, headers, readStatus: undefined });
    const written = this.#state.in(target)!;
    const isLastPage = !field(field(reply.body, 'metadata'), 'continue');
    const planned = isLastPage ? this.#state.select(target, request.query) : [];
    for (const object of planned) this.#writes.checkVersion(object, target);
    const items = ((field(reply.body, 'items') ?? []) as KubernetesObject[])
      .filter(({ metadata }) => !written.has(formatKey(metadata)))
      .concat(toPlainJson(planned))
      .sort((a, b) => (formatKey(a.metadata) < formatKey(b.metadata) ? -1 : 1));
    const isPartial = request.headers?.accept?.includes('as=PartialObjectMetadata');
    const shown = isPartial ? items.map((it) => metadataOf(it, (same) => same)) : items;
    return { ...reply, body: { ...(reply.body as object), items: shown } };
  }
}
