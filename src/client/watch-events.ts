import { field, isRecord, parseJson } from '../objects/json.js';
import { ConnectionError, refusal, type Action } from './errors.js';

/** Far above the server's own limit of 3 MiB for one object. */
const longestLine = 64 * 2 ** 20;

export interface RawEvent {
  readonly type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  readonly object: { metadata: { resourceVersion: string } };
}

/**
 * The events in a watch's bytes. Lines are split before they are decoded, since a character can
 * span two chunks. A last line that was cut off is dropped: the next watch sends it again.
 */
export async function* watchEvents(
  chunks: AsyncIterable<Buffer>,
  action: Action,
  errorPrefix: string,
): AsyncIterable<RawEvent> {
  let pieces: Buffer[] = [];
  let held = 0;
  for await (const chunk of chunks) {
    let start = 0;
    for (let end = chunk.indexOf(0x0a); end >= 0; end = chunk.indexOf(0x0a, start)) {
      const tail = chunk.subarray(start, end);
      const line = (held > 0 ? Buffer.concat([...pieces, tail]) : tail).toString();
      [pieces, held, start] = [[], 0, end + 1];
      if (line.trim() !== '') yield parseEvent(line, action, errorPrefix);
    }
    if (start === chunk.length) continue;
    pieces.push(chunk.subarray(start));
    held += chunk.length - start;
    if (held > longestLine) throw new ConnectionError(errorPrefix, 'an event is over 64 MiB');
  }
}

function parseEvent(line: string, action: Action, errorPrefix: string): RawEvent {
  let event: unknown;
  try {
    event = parseJson(line);
  } catch {
    throw new ConnectionError(errorPrefix, 'the server sent a line that is not JSON');
  }
  const [type, object] = [field(event, 'type'), field(event, 'object')];
  if (type === 'ERROR') {
    throw refusal(Number(field(object, 'code')) || 500, object, action, errorPrefix);
  }
  const known =
    type === 'ADDED' || type === 'MODIFIED' || type === 'DELETED' || type === 'BOOKMARK';
  if (known && isRecord(field(object, 'metadata'))) return event as RawEvent;
  throw new ConnectionError(errorPrefix, 'the server sent a line that is not a watch event');
}
