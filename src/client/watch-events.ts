import { field, isRecord, parseJson } from '../objects/json.js';
import type { KubernetesObject } from '../objects/types.js';
import { systemClock } from '../support/clock.js';
import type { ApiStream } from './channel.js';
import { ConnectionError, refusal, type Action } from './errors.js';
import type { Protobuf } from './formats.js';
import { Frames, lengthBytes } from './frames.js';
import { Undecodable } from './protobuf/wire.js';

/** How long the rest of a protobuf frame may stay away. */
const frameTimeoutMs = 10_000;

export interface RawEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: KubernetesObject;
}

export interface EventSource extends ApiStream {
  readonly action: Action;
  readonly errorPrefix: string;
  /** Present if protobuf was asked for. */
  readonly protobuf?: Protobuf;
  readonly maxEventBytes?: number;
  /** Makes the chunks throw. */
  abort(reason: Error): void;
}

/**
 * The events in a watch's bytes. A last line that was cut off is dropped: the next watch sends it
 * again. Protobuf that cannot be decoded throws `Undecodable`.
 */
export async function* watchEvents(source: EventSource): AsyncGenerator<RawEvent, void> {
  const { chunks, protobuf, errorPrefix } = source;
  const frames = new Frames(source.contentType, source.maxEventBytes);
  const cutShort = (): Error => new ConnectionError(errorPrefix, 'a protobuf frame was cut short');
  const isMidFrame = (): boolean => frames.isProtobuf && frames.held > 0;
  let cancel: (() => void) | undefined;
  try {
    for await (const chunk of chunks) {
      cancel?.();
      for (const frame of frames.push(chunk)) {
        if (frames.isProtobuf && protobuf) {
          yield checked(protobuf.event(frame.subarray(lengthBytes)), source);
          continue;
        }
        const line = frame.toString();
        if (line.trim() !== '') yield checked(parseLine(line, errorPrefix), source);
      }
      if (isMidFrame()) cancel = systemClock.after(frameTimeoutMs, () => source.abort(cutShort()));
    }
  } catch (error) {
    if (!(error instanceof Undecodable) || (frames.isProtobuf && protobuf)) throw error;
    throw new ConnectionError(errorPrefix, error.message);
  } finally {
    cancel?.();
  }
  if (isMidFrame()) throw cutShort();
}

function parseLine(line: string, errorPrefix: string): unknown {
  try {
    return parseJson(line);
  } catch {
    throw new ConnectionError(errorPrefix, 'the server sent a line that is not JSON');
  }
}

function checked(event: unknown, { action, errorPrefix }: EventSource): RawEvent {
  const type = field(event, 'type');
  const object = field(event, 'object');
  if (type === 'ERROR') {
    throw refusal(Number(field(object, 'code')) || 500, object, action, errorPrefix);
  }
  const known =
    type === 'ADDED' || type === 'MODIFIED' || type === 'DELETED' || type === 'BOOKMARK';
  if (known && isRecord(field(object, 'metadata'))) return event as RawEvent;
  throw new ConnectionError(errorPrefix, 'the server sent something that is not a watch event');
}
