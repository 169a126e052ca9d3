import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import type { Duplex } from 'node:stream';
import { finished } from 'node:stream/promises';
import { onAbort } from '../../../support/abort.js';
import { messageOf } from '../../../support/errors.js';
import type { PodAnswers, StandInCall } from '../types.js';
import { acceptChannels, acceptSpdy, isWebSocket, Refusal, write } from './upgrade.js';

export async function servePortForward(
  request: IncomingMessage,
  query: URLSearchParams,
  call: StandInCall,
  answer: PodAnswers['portForward'],
): Promise<void> {
  const carry = async (port: number, data: Duplex, error: Duplex | undefined): Promise<void> => {
    try {
      await connectTo(answer?.({ ...call, port }), data, call.signal);
    } catch (cause) {
      const pod = call.pod.metadata.name;
      await write(error, `error forwarding port ${port} to pod ${pod}: ${messageOf(cause)}`);
    }
  };

  if (!isWebSocket(request)) {
    // Each connection opens its error stream first, and then its data stream.
    const errors = new Map<string | undefined, Duplex>();
    return acceptSpdy(request, 'portforward.k8s.io', ({ headers, data }) => {
      const id = headers.get('requestid');
      if (headers.get('streamtype') === 'error') return void errors.set(id, data.resume());
      const error = errors.get(id);
      errors.delete(id);
      void carry(Number(headers.get('port')), data, error).then(() => {
        data.resume().end();
        error?.end();
      });
    });
  }

  const ports = query.get('port')?.split(',').map(Number);
  if (!ports) throw new Refusal(400, 'query parameter "port" is required');
  const { channels, close } = await acceptChannels(
    request,
    ['v4.channel.k8s.io'],
    2 * ports.length,
  );
  const each = ports.map(async (port, i) => {
    const [data, error] = [channels[2 * i]!, channels[2 * i + 1]!];
    for (const channel of [data, error]) await write(channel, Buffer.of(port & 255, port >> 8));
    await carry(port, data, error);
  });
  await Promise.all(each);
  close();
}

/** Resolves when the local server has ended its side, and all that it sent is passed on. */
async function connectTo(
  port: number | undefined,
  data: Duplex,
  signal: AbortSignal,
): Promise<void> {
  if (port === undefined) throw new Error('connection refused');
  const socket = connect({ host: '127.0.0.1', port, allowHalfOpen: true, noDelay: true });
  const stopListening = onAbort(signal, () => socket.destroy(new Error('the Pod has stopped')));
  try {
    await once(socket, 'connect');
    data.once('close', () => socket.destroy()).pipe(socket);
    socket.pipe(data, { end: false });
    await finished(socket, { writable: false });
    await write(data, '');
  } finally {
    stopListening();
    data.unpipe(socket);
    socket.destroy();
  }
}
