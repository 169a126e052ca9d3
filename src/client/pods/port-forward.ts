/*
 * A local port that leads to a Pod's, over Kubernetes' channel protocol.
 *
 * One WebSocket carries one TCP connection. Channel 0 has its bytes and channel 1 the text of an
 * error, and the server's first message on each is the port. The protocol cannot close one direction.
 *
 * The first WebSocket is opened at once, so that a missing Pod or right throws from the call, and it
 * serves the first connection. A later failure resets its connection, and is logged with its cause.
 */
import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { onAbort } from '../../support/abort.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError, messageOf, quote, shorten } from '../../support/errors.js';
import { listen } from '../../support/listen.js';
import type { PortForward } from '../pod-types.js';
import type { MessageSocket } from '../transport/types.js';
import { cannot, openSocket, type PodTarget } from './target.js';

const channels = { data: 0, error: 1 };
const host = '127.0.0.1';
/**
 * How long the Pod may be silent after the caller has ended its side, which the Pod cannot be told. A
 * caller that ends after the Pod's last word has hung up. Any other may be waiting for a reply.
 */
const lingerMs = { afterHangUp: 1000, forReply: 30_000 };

export async function portForward(target: PodTarget, port: number): Promise<PortForward> {
  if (!Number.isInteger(port) || port < 1 || port > 65_535)
    throw new KubeloopError(`${cannot(target)}: ${quote(port)} is not a number from 1 to 65535`);
  const { scope, log } = target;
  const open = async (): Promise<MessageSocket> => {
    const socket = await openSocket(target, { ports: String(port) }, ['v4.channel.k8s.io']);
    void socket.closed.then(onAbort(scope, () => socket.close()));
    return socket;
  };
  let spare: MessageSocket | undefined = await open();
  void spare.closed.then(() => (spare = undefined));

  const server = createServer({ allowHalfOpen: true, noDelay: true }, (local) => {
    local
      .on('error', () => {})
      .once(
        'close',
        onAbort(scope, () => local.destroy()),
      );
    const opening = spare ? Promise.resolve(spare) : open();
    spare = undefined;
    opening
      .then((remote) => carry(target, local, remote))
      .catch((error: unknown) => {
        if (local.destroyed) return;
        log?.warn(messageOf(error));
        local.resetAndDestroy();
      });
  });
  const address = await listen(server, `${host}:0`, 'a forwarded port');
  onAbort(scope, () => server.close());
  scope.throwIfAborted();
  return Object.freeze({ host, port: Number(address.split(':')[1]), close: () => scope.abort() });
}

async function carry(target: PodTarget, local: Socket, remote: MessageSocket): Promise<void> {
  if (local.destroyed) return remote.close();
  const closed = new AbortController();
  let linger: NodeJS.Timeout | undefined;
  let isAnswered = false;
  let gaveUp = false;
  const closeAfter = (ms: number): void => {
    clearTimeout(linger);
    linger = setTimeout(() => {
      if (local.writableNeedDrain) return closeAfter(ms);
      gaveUp = true;
      remote.close();
    }, ms);
  };
  local.once('close', () => {
    clearTimeout(linger);
    closed.abort();
    remote.close();
  });
  const send = async (): Promise<void> => {
    for await (const chunk of local.iterator({ destroyOnReturn: false })) {
      isAnswered = false;
      await remote.send(Buffer.concat([Buffer.of(channels.data), chunk as Buffer]));
    }
    if (!local.destroyed) closeAfter(isAnswered ? lingerMs.afterHangUp : lingerMs.forReply);
  };
  send().catch(() => local.destroy());

  const greeted = new Set<number | undefined>();
  for await (const message of remote.messages) {
    const [channel] = message;
    const payload = message.subarray(greeted.has(channel) ? 1 : 3);
    greeted.add(channel);
    if (payload.length === 0) continue;
    if (channel === channels.error)
      throw new KubeloopError(`${cannot(target)}: ${shorten(payload.toString(), 1000)}`);
    isAnswered = true;
    if (!local.write(payload)) await once(local, 'drain', { signal: closed.signal });
    if (linger && !local.destroyed) closeAfter(lingerMs.forReply);
  }
  if (remote.failure) throw new KubeloopError(`${cannot(target)}: ${messageOf(remote.failure)}`);
  if (gaveUp && !isAnswered)
    throw new KubeloopError(
      `${cannot(target)}: no reply within ${formatDuration(lingerMs.forReply)} of the request's end`,
    );
  local.end();
}
