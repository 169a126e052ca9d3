import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { readBody } from '../../src/client/body.js';

test('an empty body that has ended before it is read, as that of a 304 can, ends its call', async () => {
  const body = Readable.from([]);
  await body.toArray();
  expect(await readBody({ status: 304, headers: {}, body })).toBe('');
}, 5000);

test('a body that was cut off before it is read fails its call', async () => {
  const body = Readable.from(['{']).destroy();
  await expect(readBody({ status: 200, headers: {}, body })).rejects.toThrow('connection was lost');
});
