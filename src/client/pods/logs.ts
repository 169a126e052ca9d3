import { KubeloopError } from '../../support/errors.js';
import { formatSize } from '../../support/size.js';
import { ReplyTooLarge } from '../body.js';
import type { ApiRequest } from '../channel.js';
import type { LogOptions } from '../pod-types.js';
import { cannot, checkedLimit, requestTo, type PodTarget } from './target.js';

const queryNames = [
  'container',
  'previous',
  'tailLines',
  'sinceSeconds',
  'sinceTime',
  'timestamps',
  'limitBytes',
] as const;
const newline = 10;

function queryOf(options: LogOptions): ApiRequest['query'] {
  return Object.fromEntries(queryNames.map((name) => [name, options[name]?.toString()]));
}

export async function readLog(target: PodTarget, options: LogOptions): Promise<string> {
  const maxReplyBytes = checkedLimit(target, options.maxBytes);
  try {
    const request = { ...requestTo(target, queryOf(options)), maxReplyBytes };
    return (await target.channel.send(request)).body as string;
  } catch (error) {
    if (!(error instanceof ReplyTooLarge)) throw error;
    throw new KubeloopError(
      `${cannot(target)}: the log is over ${formatSize(maxReplyBytes)}; pass tailLines or follow, or raise maxBytes`,
    );
  }
}

/** Lines without their line feed. A lost connection throws, so an end means that the container ended. */
export async function* followLog(target: PodTarget, options: LogOptions): AsyncIterable<string> {
  const maxBytes = checkedLimit(target, options.maxBytes);
  const request = requestTo(target, { ...queryOf(options), follow: 'true' });
  const { chunks } = await target.channel.watch({ ...request, isEndless: true });
  let parts: Buffer[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    for (let start = 0; start < chunk.length;) {
      const found = chunk.indexOf(newline, start);
      const end = found < 0 ? chunk.length : found;
      parts.push(chunk.subarray(start, end));
      if ((size += end - start) > maxBytes) {
        throw new KubeloopError(
          `${cannot(target)}: a line is over ${formatSize(maxBytes)}; raise maxBytes`,
        );
      }
      start = end + 1;
      if (found < 0) break;
      yield Buffer.concat(parts).toString();
      [parts, size] = [[], 0];
    }
  }
  if (size > 0) yield Buffer.concat(parts).toString();
}
