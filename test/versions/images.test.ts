import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

test('the images run the Node that CI tries', () => {
  const read = (path: string) => readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8');
  const [, tried] = /^node=(\d+)$/m.exec(read('.ci/other-versions'))!;
  for (const path of ['Dockerfile', 'src/cli/new/template.ts'])
    expect(read(path).match(/(?<=^FROM node:)\d+/gm), path).toEqual([tried, tried]);
});
