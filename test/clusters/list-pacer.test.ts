import { expect, test } from 'vitest';
import { ListPacer } from '../../src/cluster/list-pacer.js';

test('lists that hang give way to the next, but not for a pause of this process', async () => {
  const pacer = new ListPacer();
  let started = 0;
  const hanging = () => new Promise(() => started++);
  for (let count = 0; count < 33; count++) void pacer.inTurn(hanging, undefined);
  await new Promise(setImmediate);
  expect(started).toBe(32);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
  // Every timer that is due fires before this one.
  await new Promise((resolve) => setTimeout(resolve));
  expect(started).toBe(32);
  await expect.poll(() => started).toBe(33);
});
