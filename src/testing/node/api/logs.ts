import type { ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { abortable, whenAborted } from '../../../support/abort.js';
import type { PodAnswers, StandInCall } from '../types.js';

/** The text has no times, so `sinceSeconds` and `sinceTime` leave nothing out. */
export async function serveLogs(
  response: ServerResponse,
  query: URLSearchParams,
  call: StandInCall & { readonly container: string },
  answer: PodAnswers['logs'],
): Promise<void> {
  const isSet = (name: string): boolean => query.get(name) === 'true';
  const given = answer?.({ ...call, previous: isSet('previous') }) ?? '';
  const linesOf = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];

  async function* lines(): AsyncIterable<string> {
    if (typeof given === 'string') {
      const all = linesOf(given);
      yield* all.slice(Math.max(0, all.length - Number(query.get('tailLines') ?? Infinity)));
      return;
    }
    const parts = given[Symbol.asyncIterator]();
    try {
      for (;;) {
        const part = await abortable(parts.next(), call.signal);
        if (part.done) return;
        yield* linesOf(part.value);
      }
    } catch (error) {
      if (!call.signal.aborted) throw error;
    }
  }

  async function* bytes(): AsyncIterable<Buffer> {
    let room = Number(query.get('limitBytes') ?? Infinity);
    for await (const line of lines()) {
      const time = isSet('timestamps') ? new Date().toISOString().replace('Z', '000000Z ') : '';
      const chunk = Buffer.from(time + line).subarray(0, room);
      yield chunk;
      if ((room -= chunk.length) <= 0) return;
    }
    if (isSet('follow') && !isSet('previous')) await whenAborted(call.signal);
  }

  response.writeHead(200, { 'content-type': 'text/plain' }).flushHeaders();
  await pipeline(bytes(), response);
}
