import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { kubeloop, root } from '../support/command.js';

/** The help of a command, and of every command that it lists. */
async function walk(words: string[]): Promise<[string, string][]> {
  const { code, stdout, stderr } = await kubeloop([...words, '--help']).exited;
  const command = ['kubeloop', ...words].join(' ');
  expect({ code, stderr }, command).toEqual({ code: 0, stderr: '' });
  const pages: [string, string][] = [[command, stdout]];
  const listed = /^Commands:\n(.*?)(\n\n|$(?![^]))/ms.exec(stdout)?.[1] ?? '';
  for (const [, name] of listed.matchAll(/^ {2}([a-z-]+)/gm)) {
    if (name !== 'help') pages.push(...(await walk([...words, name!])));
  }
  return pages;
}

test('every command has an example, with flags that it knows', { timeout: 240_000 }, async () => {
  const pages = await walk([]);
  expect(pages.map(([command]) => command)).toEqual(
    expect.arrayContaining(['kubeloop new', 'kubeloop run', 'kubeloop fed join']),
  );
  for (const [command, help] of pages) {
    const [usage = '', examples = ''] = help.split(/^Examples?:$/m);
    const [, example] = new RegExp(`${command}\\b([^|&\n]*)`).exec(examples) ?? [];
    expect.soft(example, `${command} --help has no example`).toBeDefined();
    if (usage.includes('Commands:')) continue;
    for (const [flag] of example?.matchAll(/(?<= )--[\w-]+/g) ?? []) {
      expect.soft(usage, `the example of ${command}`).toContain(flag);
    }
  }
});

test.each(['--version', 'fed version'])('kubeloop %s', async (line) => {
  const { version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const { code, stdout } = await kubeloop(line.split(' ')).exited;
  expect([code, stdout.trim().split(' ').at(-1)]).toEqual([0, version]);
});
