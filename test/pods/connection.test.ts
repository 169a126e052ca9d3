// What a command's connection does on a bad day, against a server that is scripted byte by byte.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setImmediate, setTimeout } from 'node:timers/promises';
import { createClient } from 'kubeloop';
import { expect, onTestFinished, test } from 'vitest';
import { controlPrefix, frame, types, uint32 } from '../../src/client/transport/spdy-frames.js';

const accepted = Buffer.concat([
  Buffer.from('HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n'),
  frame(controlPrefix + types.synReply, 0, uint32(1)),
]);
const output = (text) => frame(3, 0, Buffer.from(text));
const exit3 = frame(
  7,
  0,
  Buffer.from(
    '{"reason":"NonZeroExitCode","details":{"causes":[{"reason":"ExitCode","message":"3"}]}}',
  ),
);

async function clientOf(answer) {
  const server = createServer().on('upgrade', (request, socket) => {
    onTestFinished(() => void socket.destroy());
    answer(
      socket.on('error', () => {}),
      request,
    );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const connection = { server: `http://127.0.0.1:${server.address().port}`, namespace: 'a' };
  const client = createClient({ connection });
  onTestFinished(() => (client.close(), void server.close()));
  return client;
}

function endlessInput() {
  const state = { bytes: 0, isClosed: false };
  async function* parts() {
    try {
      for (;;) {
        state.bytes += 2 ** 16;
        yield Buffer.alloc(2 ** 16);
      }
    } finally {
      state.isClosed = true;
    }
  }
  return { state, stdin: parts() };
}

test('frames may be split at any byte', async () => {
  const client = await clientOf(async (socket) => {
    for (const byte of Buffer.concat([accepted, output('twö'), exit3])) {
      socket.write(Buffer.of(byte));
      await setImmediate();
    }
    socket.end();
  });
  const result = await client.exec('a', ['a'], { stdin: 'in', check: false });
  expect(result).toEqual({ stdout: 'twö', stderr: '', exitCode: 3 });
});

test.each([10, 30_000])(
  'a command that leaves its input unread gives its exit code and %i bytes',
  async (size) => {
    let remote;
    const client = await clientOf((socket) => {
      remote = socket;
      socket.write(Buffer.concat([accepted, output('a')]));
    });
    const { state, stdin } = endlessInput();
    let received = 0;
    async function onStdout(chunk) {
      if ((received += chunk.length) > 1) return;
      // Two turns, so that the larger output stops the reading and leaves the status in the kernel.
      for (const bytes of [output('b'.repeat(size)), exit3]) {
        await new Promise((resolve) => remote.write(bytes, resolve));
        await setTimeout(1);
      }
      remote.resetAndDestroy();
      await expect.poll(() => state.isClosed).toBe(true);
    }
    const { exitCode } = await client.exec('a', ['a'], { stdin, onStdout, check: false });
    expect({ exitCode, received }).toEqual({ exitCode: 3, received: 1 + size });
  },
);

test('a reset with no status is no result, and ends the input', async () => {
  const client = await clientOf((socket) => {
    socket.write(accepted);
    socket.on('data', () => socket.bytesRead > 2 ** 20 && socket.resetAndDestroy());
  });
  const { state, stdin } = endlessInput();
  await expect(client.exec('a', ['a'], { stdin })).rejects.toThrow(
    "the command's result is unknown",
  );
  await expect.poll(() => state.isClosed).toBe(true);
});

test.each([
  ['before', ''],
  ['after', accepted],
])('an abort %s the upgrade closes the connection', async (_, reply) => {
  const stop = new AbortController();
  const abort = () => stop.abort(new Error('enough'));
  let ended;
  const client = await clientOf((socket) => {
    ended = new Promise((resolve) => socket.once('end', resolve).once('close', resolve));
    socket.once('data', abort).write(reply);
    if (!reply) abort();
  });
  await expect(client.exec('a', ['a'], { stdin: 'in', signal: stop.signal })).rejects.toThrow(
    'enough',
  );
  await ended;
});

const status = (message) => JSON.stringify({ kind: 'Status', message });
const refusing = (code, type, body) =>
  clientOf((socket) =>
    socket.end(
      `HTTP/1.1 ${code} No\r\nContent-Type: ${type}\r\nContent-Length: ${body.length}\r\n\r\n${body}`,
    ),
  );

test.each([
  [403, 'text/plain', ''],
  [400, 'text/html', '<html><body><h1>400 Bad Request</h1></body></html>'],
  [400, 'application/json', status('Upgrade request required')],
])("a proxy's refusal of the upgrade names the fix: %i %s", async (code, type, body) => {
  const client = await refusing(code, type, body);
  await expect(client.exec('a', ['a'], { stdin: 'in' })).rejects.toMatchObject({
    code,
    message: expect.stringMatching(/let any proxy .* SPDY/),
  });
  await expect(client.exec('a', ['a'])).rejects.toThrow(/let any proxy .* WebSocket/);
  await expect(client.portForward('a', 80)).rejects.toThrow(/let any proxy .* WebSocket/);
});

test("a node's refusal blames no proxy", async () => {
  const client = await refusing(404, 'text/plain', 'container not found');
  await expect(client.exec('a', ['a'], { stdin: 'in' })).rejects.toThrow(/container not found$/);
});
