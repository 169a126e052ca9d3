import fc from 'fast-check';
import { expect, test } from 'vitest';
import { KubeloopError } from '../../src/support/errors.js';
import { createLogger, errorFields, type LoggerOptions } from '../../src/support/log.js';
import { awkwardText } from '../objects/arbitraries.js';

function capture(options: LoggerOptions = {}, isTTY = false) {
  const lines: string[] = [];
  return {
    lines,
    log: createLogger({ ...options, output: { isTTY, write: (line) => lines.push(line) } }),
  };
}

test('JSON lines carry the fields of children, which cannot replace the level or message', () => {
  const { log, lines } = capture();
  log
    .child({ a: 1, b: 1 })
    .child({ b: 2 })
    .warn({ level: 'x', msg: 'x', c: 2n ** 60n }, 'hello');
  expect(lines.map((line) => JSON.parse(line))).toEqual([
    { level: 'warn', time: expect.any(String), msg: 'hello', a: 1, b: 2, c: '1152921504606846976' },
  ]);
});

test.each([
  [undefined, 3],
  ['debug', 4],
  ['error', 1],
  ['silent', 0],
] as const)('the level %s lets %d through', (level, count) => {
  const { log, lines } = capture({ level });
  for (const method of [log.debug, log.info, log.warn, log.error]) method('x');
  expect(lines).toHaveLength(count);
});

test('a terminal gets text', () => {
  const { log, lines } = capture({}, true);
  log.info({ key: 'a/b', note: 'two words' }, 'hello');
  expect(lines[0]).toMatch(/INFO.* hello .*key=.*a\/b .*note=.*"two words"\n$/);
});

test('any text stays on one line, and cannot drive a terminal', () => {
  fc.assert(
    fc.property(awkwardText, awkwardText, (message, value) => {
      const [text, json] = [capture({ format: 'text' }), capture()];
      for (const { log } of [text, json]) log.info({ [`k${value}`]: value }, message);
      expect(text.lines[0]).toMatch(/^\P{Cc}*\n$/u);
      expect(JSON.parse(json.lines[0]!)).toMatchObject({ msg: message, [`k${value}`]: value });
    }),
  );
});

test.each(['json', 'text'] as const)('a Secret is redacted wherever it stands, in %s', (format) => {
  const { log, lines } = capture({ format });
  const metadata = { name: 'login', annotations: { copy: 'hunter2' } };
  const secret = { kind: 'Secret', metadata, stringData: { password: 'hunter2' } };
  log.info({ secret, nested: { items: [secret] } }, 'as a field');
  log.info(secret, 'as the fields');
  log.child(secret).info('as the fields of a child');
  expect(lines).toEqual(Array(3).fill(expect.stringContaining('login')));
  expect(lines.join()).not.toContain('hunter2');
});

test('a value that cannot be printed costs only its own field', () => {
  const { log, lines } = capture();
  const loop: Record<string, unknown> = {};
  loop.loop = loop;
  log.info({ loop, error: new Error('boom') }, 'x');
  expect(JSON.parse(lines[0]!)).toMatchObject({ loop: '[not printable]', error: 'boom' });
});

test('only an unexplained error gets a stack', () => {
  expect(errorFields(new KubeloopError('known'))).toEqual({ error: 'known' });
  expect(errorFields('text')).toEqual({ error: 'text' });
  expect(errorFields(new TypeError('bug')).stack).toContain('log.test.ts');
});
