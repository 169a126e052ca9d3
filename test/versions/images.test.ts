import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');

test('the images size the heap alike', () => {
  const [options] = /^ENV NODE_OPTIONS=.*--max-old-space-size-percentage.*$/m.exec(
    read('Dockerfile'),
  )!;
  const [start] = /^ENTRYPOINT \["node"(, "--[^"]+")+/m.exec(read('Dockerfile'))!;
  for (const it of [options, start]) expect(read('src/cli/new/template.ts')).toContain(it);
});

test('the images run the Node that CI tries', () => {
  const [, tried] = /^node=(\d+)$/m.exec(read('.ci/other-versions'))!;
  for (const path of ['Dockerfile', 'src/cli/new/template.ts'])
    expect(read(path).match(/(?<=^FROM node:)\d+/gm), path).toEqual([tried, tried]);
});
