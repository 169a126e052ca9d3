/*
 * A command in a container, over Kubernetes' channel protocol.
 *
 * Each message is one byte that names a channel, and a payload. The server ends with a Status on
 * channel 3. Version 4 cannot end the input, so a command with `stdin` goes over SPDY. Version 5 can,
 * but the API server translates it, and reports success when it loses its connection to the node.
 *
 * What can go wrong: the connection ends with no Status. That throws, whatever output came, and the
 * command may still be running. It is never started a second time.
 */
import { field, parseJson, valueAt } from '../../objects/json.js';
import { abortable, onAbort } from '../../support/abort.js';
import { KubeloopError, messageOf, quote } from '../../support/errors.js';
import { formatSize } from '../../support/size.js';
import { ConnectionError, refusal } from '../errors.js';
import { ExecError, type ExecOptions, type ExecResult } from '../pod-types.js';
import { spdy, type MessageSocket } from '../transport/types.js';
import { cannot, checkedLimit, openSocket, type PodTarget } from './target.js';

const channels = { stdin: 0, stdout: 1, stderr: 2, status: 3, close: 255 };
const inputChunkBytes = 32 * 1024;
const maxStatusBytes = 2 ** 20;

export async function exec(
  target: PodTarget,
  command: readonly string[],
  options: ExecOptions,
): Promise<ExecResult> {
  if (!Array.isArray(command) || !command[0] || command.some((it) => typeof it !== 'string')) {
    throw new KubeloopError(
      `${cannot(target)}: the command must be an array of strings, such as ['ls', '-l']`,
    );
  }
  const { scope } = target;
  const { stdin, check = true } = options;
  const maxBytes = checkedLimit(target, options.maxBytes);
  const socket = await start(target, command, options);
  const stopListening = onAbort(scope, () => socket.close());
  // A command must not take an input that broke off for a whole one, so its end is not sent.
  if (stdin !== undefined) sendInput(socket, stdin).catch((error: unknown) => scope.abort(error));
  try {
    const result = await abortable(receive(target, socket, { ...options, maxBytes }), scope);
    if (result.exitCode === 0 || !check) return result;
    throw new ExecError(
      `${cannot(target)}: ${quote(command[0])} exited with ${result.exitCode}`,
      result,
    );
  } finally {
    stopListening();
    socket.close();
  }
}

function start(
  target: PodTarget,
  command: readonly string[],
  { container, stdin }: ExecOptions,
): Promise<MessageSocket> {
  const hasInput = stdin !== undefined;
  const query = { container, command, stdin: String(hasInput), stdout: 'true', stderr: 'true' };
  return openSocket(target, query, [hasInput ? spdy : 'v4.channel.k8s.io']);
}

async function sendInput(
  socket: MessageSocket,
  input: NonNullable<ExecOptions['stdin']>,
): Promise<void> {
  const parts = typeof input === 'string' || input instanceof Uint8Array ? [input] : input;
  for await (const part of parts) {
    const bytes = typeof part === 'string' ? Buffer.from(part) : part;
    for (let at = 0; at < bytes.length; at += inputChunkBytes) {
      const chunk = bytes.subarray(at, at + inputChunkBytes);
      // A command may end without reading all of its input.
      if (!(await socket.send(Buffer.concat([Buffer.of(channels.stdin), chunk])))) return;
    }
  }
  await socket.send(Buffer.of(channels.close, channels.stdin));
}

async function receive(
  target: PodTarget,
  socket: MessageSocket,
  { onStdout, onStderr, maxBytes }: ExecOptions & { maxBytes: number },
): Promise<ExecResult> {
  const [stdout, stderr, status]: [Buffer[], Buffer[], Buffer[]] = [[], [], []];
  let [outputBytes, statusBytes] = [0, 0];
  for await (const message of socket.messages) {
    target.scope.throwIfAborted();
    const [channel] = message;
    const payload = message.subarray(1);
    if (payload.length === 0) continue;
    if (channel === channels.status && (statusBytes += payload.length) <= maxStatusBytes)
      status.push(payload);
    if (channel !== channels.stdout && channel !== channels.stderr) continue;
    const [take, kept] = channel === channels.stdout ? [onStdout, stdout] : [onStderr, stderr];
    if (take) await take(payload);
    else if ((outputBytes += payload.length) <= maxBytes) kept.push(payload);
    else {
      throw new KubeloopError(
        `${cannot(target)}: the output is over ${formatSize(maxBytes)}; take it with onStdout and onStderr, or raise maxBytes`,
      );
    }
  }
  const text = (parts: Buffer[]): string => Buffer.concat(parts).toString();
  const exitCode = exitCodeOf(target, text(status), socket.failure);
  return Object.freeze({ stdout: text(stdout), stderr: text(stderr), exitCode });
}

function exitCodeOf(target: PodTarget, text: string, failure: unknown): number {
  let status: unknown;
  try {
    status = parseJson(text);
  } catch {
    const cause = failure ? messageOf(failure) : 'the connection was closed';
    throw new ConnectionError(cannot(target), `${cause}, and the command's result is unknown`);
  }
  if (field(status, 'status') === 'Success') return 0;
  const causes = valueAt(status, ['details', 'causes']);
  const exit = Array.isArray(causes) && causes.find((it) => field(it, 'reason') === 'ExitCode');
  const exitCode = Number(field(exit, 'message'));
  if (field(status, 'reason') === 'NonZeroExitCode' && exitCode) return exitCode;
  throw refusal(500, status, { verb: 'create', subresource: 'exec' }, cannot(target));
}
