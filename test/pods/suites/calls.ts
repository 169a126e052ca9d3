// Each call gives what kubectl gets from the same Pod.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { connect } from 'node:net';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { inspect } from 'node:util';
import { ExecError, isNotFound } from 'kubeloop';
import { Pod } from 'kubeloop/api/core/v1';
import { beforeEach, expect, test } from 'vitest';
import { log, startPod } from '../container.js';
import { runKubectl, startKubectl } from '../kubectl.js';

const failureOf = (call) =>
  call.then(
    () => expect.unreachable(),
    (error) => error,
  );

async function echoed(port, bytes) {
  const socket = connect(port, '127.0.0.1');
  socket.write(bytes);
  const chunks = [];
  for await (const chunk of socket) {
    chunks.push(chunk);
    if (socket.bytesRead >= bytes.length) break;
  }
  return Buffer.concat(chunks).equals(bytes);
}

export function calls(site) {
  beforeEach(() => startPod(site));

  test.each([
    [['echo', 'a b', '', '&command=x', 'ü+%20\n', '--']],
    [['exit', '255']],
    [['zeros', '3000000']],
  ])('exec %j', async (command) => {
    const ours = await site.client.exec('a', command, { check: false });
    const { stdout, stderr, exitCode } = await runKubectl(site, ['exec', 'a', '--', ...command]);
    const remark = exitCode ? `command terminated with exit code ${exitCode}\n` : '';
    expect(ours.stdout).not.toBe('');
    expect({ ...ours, stderr: ours.stderr + remark }).toEqual({ stdout, stderr, exitCode });
    if (command[0] === 'echo') expect(JSON.parse(stdout)).toEqual(command.slice(1));
  });

  test('exec carries binary input to its end, and output past the limit if it is taken', async () => {
    const stdin = randomBytes(4_000_000);
    const chunks = [];
    const onStdout = async (chunk) => void chunks.push(chunk);
    await site.client.exec('a', ['cat'], { stdin, onStdout, maxBytes: 10 });
    expect(Buffer.concat(chunks).equals(stdin)).toBe(true);
    const { bytes } = await runKubectl(site, ['exec', '-i', 'a', '--', 'cat'], stdin);
    expect(bytes.equals(stdin)).toBe(true);
    expect((await site.client.exec('a', ['cat'], { stdin: '' })).stdout).toBe('');
    expect((await site.client.exec('a', ['echo', 'unread'], { stdin })).stdout).toBe('["unread"]');
  });

  test('no output is handed over after an abort', async () => {
    const stop = new AbortController();
    let chunks = 0;
    async function onStdout() {
      if (++chunks > 1) return;
      await site.client.exec('a', ['echo']);
      stop.abort(new Error('enough'));
    }
    const options = { stdin: 'a'.repeat(200_000), signal: stop.signal, onStdout };
    await expect(site.client.exec('a', ['cat'], options)).rejects.toThrow('enough');
    await site.client.exec('a', ['echo']);
    expect(chunks).toBe(1);
  });

  test('exec throws the error of an input that breaks off', async () => {
    async function* stdin() {
      yield 'half';
      throw new Error('the source broke');
    }
    await expect(site.client.exec('a', ['cat'], { stdin: stdin() })).rejects.toThrow(
      'the source broke',
    );
  });

  test('a failed command throws, and neither its arguments nor its output are printed', async () => {
    const error = await failureOf(site.client.exec('a', ['exit', '3', 'hunter2']));
    expect(error).toBeInstanceOf(ExecError);
    expect(error.message).toMatch(
      /^cannot run a command in Pod test-\d+\/a in http.*: "exit" exited with 3$/,
    );
    expect(error.result).toEqual({ stdout: 'out', stderr: 'hunter2', exitCode: 3 });
    expect(inspect(error)).not.toContain('hunter2');
  });

  test('a refusal has the words that kubectl prints', async () => {
    await startPod(site, 'two', ['main', 'side']);
    site.standIns.set(Pod, { namespace: site.namespace, name: 'late' }, 'pending');
    await startPod(site, 'late');
    const { client } = site;
    for (const [call, args, words] of [
      [
        () => client.exec('a', ['nope'], { check: false }),
        'exec a -- nope',
        'executable file not found',
      ],
      [() => client.exec('b', ['echo']), 'exec b -- echo', 'pods "b" not found'],
      [() => client.exec('late', ['echo']), 'exec late -- echo', 'container not found ("main")'],
      [() => client.logs('late'), 'logs late', 'is waiting to start'],
      [
        () => client.logs('two', { container: 'x' }),
        'logs two -c x',
        'container x is not valid for pod two',
      ],
      [() => client.portForward('b', 7), 'port-forward b :7', 'pods "b" not found'],
    ]) {
      expect((await failureOf(call())).message).toContain(words);
      expect((await runKubectl(site, args.split(' '))).stderr).toContain(words);
    }
    expect(isNotFound(await failureOf(client.logs('b')))).toBe(true);
    await expect(client.exec('two', ['echo'])).rejects.toThrow('choose one of: [main side]');
    expect((await client.exec('two', ['where'], { container: 'side' })).stdout).toBe('two side ');
    expect(
      await lines(client.logs('two', { container: 'side', follow: true, limitBytes: 7 })),
    ).toEqual(['no line']);
  });

  test('wrong arguments, and output past the limit, get a clear error', async () => {
    const { client } = site;
    await expect(client.exec('a', 'ls -l')).rejects.toThrow('must be an array of strings');
    await expect(client.portForward('a', 0)).rejects.toThrow('not a number from 1 to 65535');
    await expect(client.exec('a', ['zeros', String(2 ** 24 + 1)])).rejects.toThrow('over 16 MiB');
    await expect(client.logs('a', { maxBytes: 5 })).rejects.toThrow('the log is over');
    await expect(lines(client.logs('a', { maxBytes: 3, follow: true }))).rejects.toThrow(
      'a line is over',
    );
  });

  test('a signal ends a command, and a Pod that goes ends it with 137', async () => {
    const stop = new AbortController();
    const options = { signal: stop.signal, onStdout: () => stop.abort(new Error('enough')) };
    await expect(site.client.exec('a', ['sleep'], options)).rejects.toThrow('enough');
    await expect.poll(() => site.container.state.sleeping).toBe(0);
    const onStdout = () => site.client.delete(Pod, 'a');
    await expect(site.client.exec('a', ['sleep'], { onStdout })).rejects.toThrow('exited with 137');
  });

  test.each([
    [{}, [], log],
    [{ tailLines: 2 }, ['--tail=2'], '\nfour\n'],
    [{ tailLines: 0 }, ['--tail=0'], ''],
    [{ limitBytes: 5 }, ['--limit-bytes=5'], 'one\nt'],
    [{ previous: true }, ['-p'], 'before\n'],
  ])('logs %j', async (options, flags, expected) => {
    expect(await site.client.logs('a', options)).toBe(expected);
    expect((await runKubectl(site, ['logs', 'a', ...flags])).stdout).toBe(expected);
  });

  test('a followed log lasts until its Pod goes', async () => {
    const judge = createInterface(startKubectl(site, ['logs', '-f', 'a']).stdout)[
      Symbol.asyncIterator
    ]();
    const seen = [];
    for await (const line of site.client.logs('a', { follow: true })) {
      expect(line).toBe((await judge.next()).value);
      if (seen.push(line) === 4) await site.client.delete(Pod, 'a');
    }
    expect(seen).toEqual(['one', 'twö', '', 'four']);
    expect((await judge.next()).done).toBe(true);
  });

  test('a forwarded port carries connections side by side', async () => {
    const judge = startKubectl(site, ['port-forward', '--address=127.0.0.1', 'a', ':7']);
    const [line] = await once(createInterface(judge.stdout), 'line');
    const { port, close } = await site.client.portForward('a', 7);
    const ports = [Number(/:(\d+) ->/.exec(line)[1]), port, port, port];
    const results = await Promise.all(ports.map((it) => echoed(it, randomBytes(2_000_000))));
    expect(results).toEqual([true, true, true, true]);
    await expect.poll(() => site.container.state.connections).toBe(0);
    close();
    await expect(once(connect(port, '127.0.0.1'), 'connect')).rejects.toThrow('ECONNREFUSED');
  });

  test('a server that speaks first is heard, and a closed port resets and is logged', async () => {
    const greeter = await site.client.portForward('a', 13);
    for (let i = 0; i < 2; i++)
      expect(await text(connect(greeter.port, greeter.host))).toBe('hello');
    const closed = await site.client.portForward('a', 9);
    await expect(text(connect(closed.port, closed.host))).rejects.toThrow('ECONNRESET');
    expect(site.warnings).toEqual([
      expect.stringMatching(/forward a port of Pod .* connection refused/),
    ]);
  });

  test('closing the client ends its commands and its ports', async () => {
    const { port } = await site.client.portForward('a', 7);
    const onStdout = () => site.client.close();
    await expect(site.client.exec('a', ['sleep'], { onStdout })).rejects.toThrow(
      'the client is closed',
    );
    await expect(once(connect(port, '127.0.0.1'), 'connect')).rejects.toThrow('ECONNREFUSED');
    await expect.poll(() => site.container.state).toMatchObject({ sleeping: 0, connections: 0 });
  });
}

async function lines(iterable) {
  const all = [];
  for await (const line of iterable) all.push(line);
  return all;
}
