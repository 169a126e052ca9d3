import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { writePrograms } from '../control-plane/scratch.js';
import { folder, kubeloop, launch, leftoversIn, processesNaming } from '../support/command.js';

const patient = { timeout: 200_000, interval: 50 };
const slow = { timeout: 240_000 };

/** In a process group of its own, as in a terminal, and with a temporary folder of its own. */
function demo(args: string[], env = {}) {
  const [cwd, temporary] = [folder(), folder()];
  const run = kubeloop(['demo', ...args], {
    cwd,
    env: { TMPDIR: temporary, ...env },
    detached: true,
  });
  /** Gives up as soon as the demo has ended. */
  const reached = async (isThere: () => boolean) => {
    await expect.poll(() => isThere() || run.child.exitCode !== null, patient).toBe(true);
    expect(run.child.exitCode, run.output.stderr).toBeNull();
  };
  return {
    ...run,
    temporary,
    reached,
    said: (text: string) => reached(() => run.output.stdout.includes(text)),
    ctrlC: () => process.kill(-run.child.pid!, 'SIGINT'),
    leftovers: () => [...leftoversIn(temporary), ...readdirSync(cwd)],
  };
}

test('tells its story on real control planes, and what --keep prints works', slow, async () => {
  const broken = 'not: [a kubeconfig';
  const KUBECONFIG = join(folder({ config: broken }), 'config');
  const { output, said, ctrlC, exited, leftovers } = demo(['--keep'], { KUBECONFIG });
  await said(' explain ');
  expect(output.stdout).toMatch(/All three are real: .* kube-controller-manager/);
  expect(output.stdout).not.toContain('binder');
  expect(output.stdout).toMatch(
    /2 in west[^]*west: Offline[^]*4 of 4 ready[^]*west: Ready[^]*2 in west[^]*Every check passed/,
  );

  const printed = (label: string) =>
    new RegExp(`^ {3}${label} +(.*)$`, 'm').exec(output.stdout)![1]!;
  const paste = async (line: string) =>
    (await launch('sh', ['-c', line], { cwd: folder() }).exited).stdout;
  expect(await paste(printed('hub'))).toMatch(
    /shop[^]*web[^]*api-deployment[^]*catalog +Bound[^]*import/,
  );
  for (const member of ['east', 'west'])
    expect(await paste(`${printed(member)} -o wide`)).toMatch(
      /api +2\/2 [^]*web +2\/2 .*example.com\/web:2/,
    );
  expect(await paste(printed('explain'))).toMatch(/FederatedDeployment[^]*west/);
  const overview = await (await fetch(`${printed('inspector')}/api/overview`)).text();
  for (const operator of ['namespace-init', 'federation', 'populator', 'resource-group'])
    expect(overview).toContain(`"${operator}"`);

  ctrlC();
  const { code, stderr } = await exited;
  expect({ code, stderr: stderr.replace(/.*still starting\n/g, '') }).toEqual({
    code: 0,
    stderr: '',
  });
  expect(leftovers()).toEqual([]);
  expect(readFileSync(KUBECONFIG, 'utf8')).toBe(broken);
});

/** The populator's Pod runs `sync` last. This one never ends, so the volume is never ready. */
function stuckPopulator() {
  const tools = folder();
  const witness = join(tools, 'started');
  writePrograms(tools, { sync: `touch '${witness}'; sleep 600; :` });
  return {
    env: { PATH: `${tools}${delimiter}${process.env.PATH}` },
    isRunning: () => existsSync(witness),
  };
}

test(
  'a check that fails says what was expected and what was seen, with the log',
  slow,
  async () => {
    const { exited, leftovers } = demo(['--in-memory', '--timeout', '0'], stuckPopulator().env);
    const { code, stdout, stderr } = await exited;
    expect(stderr).toMatch(
      /^The operators' log ends with:\n[^]* INFO [^]*\nkubeloop: .+ in cluster "\w+": expected ".+" within 0s, but saw ".+"\n$/,
    );
    expect(stdout).not.toContain('passed');
    expect(code).toBe(1);
    expect(leftovers()).toEqual([]);
  },
);

describe('leaves no process and no folder', () => {
  test('at Ctrl-C while a real control plane starts', slow, async () => {
    const { reached, temporary, ctrlC, exited, leftovers } = demo([]);
    await reached(() => processesNaming(temporary).join().includes('kube-apiserver'));
    ctrlC();
    expect(await exited).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/interrupted\n$/),
    });
    expect(leftovers()).toEqual([]);
  });

  test('at a SIGINT for it alone, while a member is cut off', slow, async () => {
    const { said, child, exited, leftovers } = demo(['--in-memory', '--keep']);
    await said('The link to west is cut');
    child.kill('SIGINT');
    await exited;
    expect(leftovers()).toEqual([]);
  });

  test('at two signals, as soon as there is a folder', slow, async () => {
    const { reached, temporary, ctrlC, child, exited, leftovers } = demo(['--in-memory']);
    await reached(() => readdirSync(temporary).length > 0);
    ctrlC();
    child.kill('SIGTERM');
    expect((await exited).code).toBe(1);
    await expect.poll(leftovers, { interval: 200 }).toEqual([]);
  });

  test("when it is killed while the populator's Pod runs", slow, async () => {
    const { env, isRunning } = stuckPopulator();
    const { reached, child, exited, leftovers } = demo(['--in-memory'], env);
    await reached(isRunning);
    expect(leftovers().join()).toContain('populate http');
    child.kill('SIGKILL');
    await exited;
    await expect.poll(leftovers, { interval: 200 }).toEqual([]);
  });
});
