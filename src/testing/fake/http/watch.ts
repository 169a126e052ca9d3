import type { ServerResponse } from 'node:http';
import { stringifyJson } from '../../../objects/json.js';
import { systemClock } from '../../../support/clock.js';
import { presentOne } from '../admission/conversion.js';
import type { Call } from '../kinds/call.js';
import { draftOf, type Doc } from '../model/document.js';
import { StatusError } from '../model/status.js';
import type { Watcher } from '../model/store.js';
import { parseRevision, refuseFuture } from '../verbs/read.js';
import type { Selection } from '../verbs/selection.js';
import { flag, integer } from './options.js';
import { asStatusError, setWarnings } from './reply.js';
import type { Representation } from './representation.js';

const bookmarkInterval = 60_000;
/** A reader that falls this far behind is cut off, as on a real server. */
const maxBacklogEvents = 500_000;
const chunkLength = 64 * 1024;

type Entry =
  | { readonly revision: number; readonly before?: Doc; readonly after?: Doc }
  | { readonly revision: number; readonly bookmark: Record<string, string> | undefined };

export function serveWatch(
  call: Call,
  query: URLSearchParams,
  selection: Selection,
  representation: Representation,
  response: ServerResponse,
): void {
  const { store } = call.cluster;
  const collection = store.collection(call.kind.collection);
  const from = parseRevision(query.get('resourceVersion') ?? '');
  const streams = flag(query, 'sendInitialEvents');
  const bookmarks = flag(query, 'allowWatchBookmarks');
  const timeout = integer(query, 'timeoutSeconds');
  if (streams) refuseFuture(call, from);
  if (response.destroyed) return;

  setWarnings(response, call.warnings);
  response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
  const stream = new WatchStream(call, selection, representation, response, streams ? 0 : from);
  if (streams ?? !from) {
    const { revision } = store;
    for (const after of collection.snapshot(call.namespace, revision, false))
      stream.change({ revision, after });
    if (streams && bookmarks) stream.bookmark({ 'k8s.io/initial-events-end': 'true' });
  } else if (from && from < collection.compactedRevision) {
    return stream.fail(
      new StatusError(
        410,
        'Expired',
        `too old resource version: ${from} (${collection.compactedRevision})`,
      ),
    );
  } else if (from)
    for (const change of collection.since(call.namespace, from)) stream.change(change);

  const finish = (): void => {
    if (bookmarks) stream.bookmark();
    stream.end();
  };
  const ticker = bookmarks ? setInterval(() => stream.bookmark(), bookmarkInterval) : undefined;
  const cancel = timeout ? systemClock.after(timeout * 1000, finish) : undefined;
  const stopWatching = collection.watch(call.namespace, stream);
  response.once('close', () => {
    clearInterval(ticker);
    cancel?.();
    stopWatching();
  });
}

/**
 * Writes changes in order. An object that enters or leaves the watch's selectors is sent as ADDED
 * or DELETED.
 */
class WatchStream implements Watcher {
  readonly #call: Call;
  readonly #selection: Selection;
  readonly #representation: Representation;
  readonly #response: ServerResponse;
  readonly #from: number;
  #backlog: Entry[] = [];
  #writing = false;
  #ending = false;

  constructor(
    call: Call,
    selection: Selection,
    representation: Representation,
    response: ServerResponse,
    from: number,
  ) {
    this.#call = call;
    this.#selection = selection;
    this.#representation = representation;
    this.#response = response;
    this.#from = from;
  }

  change(change: { revision: number; before?: Doc; after?: Doc }): void {
    const concerns = (object?: Doc): boolean => !!object && this.#selection.mayMatch(object);
    if (change.revision > this.#from && (concerns(change.after) || concerns(change.before)))
      this.#add(change);
  }

  bookmark(annotations?: Record<string, string>): void {
    const { revision } = this.#call.cluster.store;
    if (revision >= this.#from) this.#add({ revision, bookmark: annotations });
  }

  end(): void {
    this.#ending = true;
    if (!this.#writing) this.#response.end();
  }

  fail(error: unknown): void {
    this.#ending = true;
    this.#response.end(line('ERROR', asStatusError(error).status));
  }

  #add(entry: Entry): void {
    if (this.#ending) return;
    if (this.#backlog.push(entry) > maxBacklogEvents) this.#response.destroy();
    if (this.#writing) return;
    this.#writing = true;
    queueMicrotask(() => void this.#write());
  }

  async #write(): Promise<void> {
    let text = '';
    try {
      while (this.#backlog.length > 0 && !this.#response.destroyed) {
        for (const entry of this.#backlog.splice(0)) {
          text += await this.#lineOf(entry);
          if (text.length < chunkLength) continue;
          await this.#flush(text);
          text = '';
        }
        await this.#flush(text);
        text = '';
      }
      this.#writing = false;
      if (this.#ending) this.#response.end();
    } catch (error) {
      await this.#flush(text);
      this.fail(error);
    }
  }

  async #flush(text: string): Promise<void> {
    const response = this.#response;
    if (!text || response.destroyed || response.write(text)) return;
    await new Promise<void>((resolve) => {
      const resume = (): void => {
        response.off('drain', resume).off('close', resume);
        resolve();
      };
      response.on('drain', resume).on('close', resume);
    });
  }

  async #lineOf(entry: Entry): Promise<string> {
    const { cluster, kind } = this.#call;
    const resourceVersion = String(entry.revision);
    const event = (type: string, object: Doc): string =>
      line(type, this.#representation.one(object));
    if ('bookmark' in entry) {
      const metadata = { resourceVersion, annotations: entry.bookmark };
      return event('BOOKMARK', { kind: kind.kind, apiVersion: kind.apiVersion, metadata });
    }
    const selected = async (stored: Doc | undefined): Promise<Doc | undefined> => {
      const object = stored && (await presentOne(cluster, kind, stored));
      return object && this.#selection.matches(object) ? object : undefined;
    };
    const after = await selected(entry.after);
    const before =
      after && this.#selection.everything ? entry.before : await selected(entry.before);
    if (after) return event(before ? 'MODIFIED' : 'ADDED', after);
    return before ? event('DELETED', draftOf(before, { resourceVersion })) : '';
  }
}

function line(type: string, object: unknown): string {
  return `${stringifyJson({ type, object })}\n`;
}
