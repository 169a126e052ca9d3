import type { Resource } from '../../objects/resource.js';
import type { ObjectKey } from '../../objects/types.js';
import type { AbortScope } from '../../support/abort.js';
import { KubeloopError } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';
import type { ApiRequest, Channel } from '../channel.js';
import { ApiError, describeAction } from '../errors.js';
import { pathOf } from '../paths.js';
import { spdy, type MessageSocket } from '../transport/types.js';

/** One subresource of one Pod, for the length of one call. */
export interface PodTarget {
  readonly channel: Channel;
  readonly kind: Resource;
  readonly key: ObjectKey;
  readonly subresource: string;
  /** Aborts with the caller's signal, and when the client closes or the run ends. */
  readonly scope: AbortScope;
  readonly log: Logger | undefined;
}

export function requestTo(target: PodTarget, query: ApiRequest['query']): ApiRequest {
  const { kind, key, subresource, scope } = target;
  const isRead = subresource === 'log';
  return {
    method: isRead ? 'GET' : 'POST',
    path: pathOf(kind, key, subresource),
    query,
    action: { verb: isRead ? 'get' : 'create', kind, key, subresource },
    signal: scope,
  };
}

/** How the call's errors start. */
export function cannot(target: PodTarget): string {
  return `cannot ${describeAction(requestTo(target, {}).action)} in ${target.channel.label}`;
}

/** A proxy refuses with no body or with a web page, or drops the header that asks for the upgrade. */
const refusedByProxy = /(HTTP \d+|Upgrade request required)$|<html/i;

/** The caller must close the socket. */
export async function openSocket(
  target: PodTarget,
  query: ApiRequest['query'],
  protocols: readonly string[],
): Promise<MessageSocket> {
  const fix = `let any proxy before the server pass ${protocols.includes(spdy) ? spdy : 'WebSocket'} upgrades on`;
  try {
    const { socket } = await target.channel.send({ ...requestTo(target, query), protocols });
    if (socket) return socket;
  } catch (error) {
    if (!(error instanceof ApiError) || !refusedByProxy.test(error.message)) throw error;
    throw new ApiError(`${error.message}; ${fix}`, error);
  }
  throw new KubeloopError(`${cannot(target)}: the connection was not upgraded; ${fix}`);
}

export function checkedLimit(target: PodTarget, maxBytes = 16 * 2 ** 20): number {
  if (maxBytes > 0) return maxBytes;
  throw new KubeloopError(`${cannot(target)}: maxBytes must be a number above 0`);
}
