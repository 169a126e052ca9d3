import type { IncomingMessage } from 'node:http';
import { Readable, type Duplex } from 'node:stream';
import { abortable } from '../../../support/abort.js';
import { messageOf } from '../../../support/errors.js';
import type { PodAnswers, StandInCall } from '../types.js';
import { acceptChannels, acceptSpdy, isWebSocket, write } from './upgrade.js';

/** By SPDY's `streamType`. One that the caller did not ask for is absent. */
type Streams = Partial<Record<string, Duplex>>;

const version4 = 'v4.channel.k8s.io';
const streamOfParameter = { input: 'stdin', output: 'stdout', error: 'stderr', tty: 'resize' };
const channelOrder = ['stdin', 'stdout', 'stderr', 'error', 'resize'];
/** The exit code of a process that SIGKILL ended. */
const killed = 137;

export async function serveExec(
  request: IncomingMessage,
  query: URLSearchParams,
  call: StandInCall & { readonly container: string },
  answer: PodAnswers['exec'] = notFound,
): Promise<void> {
  const wanted = Object.entries(streamOfParameter)
    .filter(([parameter]) => query.get(parameter) === '1')
    .map(([, name]) => name);
  const { streams, close } = await accept(request, ['error', ...wanted]);
  const { stdin, error } = streams;
  streams.resize?.resume();
  const play = async (): Promise<number> => {
    const result = await answer({
      ...call,
      command: query.getAll('command'),
      stdin: stdin?.iterator({ destroyOnReturn: false }) ?? Readable.from([]),
      write: (name, data) => write(streams[name], data),
    });
    if (result?.stdout) await write(streams.stdout, result.stdout);
    if (result?.stderr) await write(streams.stderr, result.stderr);
    return result?.exitCode ?? 0;
  };
  const status = await abortable(play(), call.signal).then(statusOf, (cause: unknown) =>
    call.signal.aborted ? statusOf(killed) : { status: 'Failure', message: messageOf(cause) },
  );
  stdin?.removeAllListeners('readable').resume();
  await write(error, JSON.stringify({ metadata: {}, ...status }));
  close();
}

async function accept(
  request: IncomingMessage,
  names: readonly string[],
): Promise<{ streams: Streams; close(this: void): void }> {
  const streams: Streams = {};
  if (isWebSocket(request)) {
    const protocols = ['v5.channel.k8s.io', version4];
    const { channels, close } = await acceptChannels(request, protocols, channelOrder.length);
    for (const name of names) streams[name] = channels[channelOrder.indexOf(name)];
    await write(streams.stdout ?? streams.stderr ?? streams.error, '');
    return { streams, close };
  }
  await new Promise<void>((resolve, reject) => {
    void acceptSpdy(request, version4, ({ headers, data }) => {
      streams[headers.get('streamtype') ?? ''] = data;
      if (names.every((name) => streams[name])) resolve();
    }).then(() => reject(new Error('the caller has left')));
  });
  return { streams, close: () => Object.values(streams).forEach((stream) => stream?.end()) };
}

function statusOf(exitCode: number): object {
  if (exitCode === 0) return { status: 'Success' };
  return {
    status: 'Failure',
    reason: 'NonZeroExitCode',
    message: `command terminated with non-zero exit code: ${exitCode}`,
    details: { causes: [{ reason: 'ExitCode', message: String(exitCode) }] },
  };
}

function notFound(): never {
  throw new Error('executable file not found; give workloadStandIns an exec function');
}
