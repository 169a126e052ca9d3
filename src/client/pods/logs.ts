import { field, valueAt } from '../../objects/json.js';
import { pause } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import { formatSize } from '../../support/size.js';
import { ReplyTooLarge } from '../body.js';
import type { ApiRequest } from '../channel.js';
import { ConnectionError, isForbidden, isNotFound } from '../errors.js';
import { pathOf } from '../paths.js';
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
const statusLists = ['containerStatuses', 'initContainerStatuses', 'ephemeralContainerStatuses'];
/** How long a kubelet may take to report that a container has ended. */
const statusLagMs = 10_000;
const pollMs = 500;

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
  const isCutShort = options.previous || options.limitBytes !== undefined;
  const followed = isCutShort ? undefined : await runningContainer(target, options);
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
  if (followed) await confirmEnd(target, options, followed);
  if (size > 0) yield Buffer.concat(parts).toString();
}

/** A server that loses its connection to the node ends the log as if the container had ended. */
async function confirmEnd(target: PodTarget, options: LogOptions, followed: string): Promise<void> {
  for (let waited = 0; (await runningContainer(target, options)) === followed; waited += pollMs) {
    if (waited >= statusLagMs)
      throw new ConnectionError(cannot(target), 'the log broke off while its container runs');
    await pause(pollMs, target.scope);
  }
}

/** Names this run of the container. Undefined if it does not run, or if we may not read the Pod. */
async function runningContainer(
  { channel, kind, key, scope }: PodTarget,
  { container }: LogOptions,
): Promise<string | undefined> {
  try {
    const action = { verb: 'get', kind, key };
    const { body } = await channel.send({
      method: 'GET',
      path: pathOf(kind, key),
      action,
      signal: scope,
    });
    const name = container ?? valueAt(body, ['spec', 'containers', '0', 'name']);
    const status = statusLists
      .flatMap((list) => valueAt(body, ['status', list]) ?? [])
      .find((it) => field(it, 'name') === name);
    if (!valueAt(status, ['state', 'running'])) return undefined;
    return JSON.stringify([valueAt(body, ['metadata', 'uid']), field(status, 'restartCount')]);
  } catch (error) {
    if (isNotFound(error) || isForbidden(error)) return undefined;
    throw error;
  }
}
