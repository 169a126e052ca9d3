import { expect, test } from 'vitest';
import { Secret } from 'kubeloop/api/core/v1';
import { SecretRedactor } from '../../src/objects/secret-redactor.js';

function knowing(stringData) {
  const runtime = new SecretRedactor();
  const reader = runtime.scope();
  reader.addFrom({ kind: 'Secret', metadata: { name: 'db', namespace: 'shop' }, stringData });
  return { runtime, reader, other: runtime.scope() };
}

const parseFailure = (text) => {
  try {
    return JSON.parse(text);
  } catch (error) {
    return (error as Error).message;
  }
};
const settings = 'apiVersion: v1\nconnection: timeout\npassword: swordfish\nid: 7f3a9c1e5b2d';

test.each([
  [{ username: 'app' }, 'cannot apply Deployment.apps my-app: app.kubernetes.io/name is missing'],
  [{ password: 'app' }, 'cannot apply what happened'],
  [{ port: '443' }, 'cannot reach port 6443'],
  [{ namespace: 'shop', tls: 'true' }, 'it is true that namespace shop is gone'],
  [{ settings }, 'the connection was refused: apiVersion: v1 is unknown'],
  [{ url: 'postgresql://db.internal' }, 'postgresql is not ready'],
  [{ id: 'my-kubernetes-1' }, 'the label kubernetes.io/name is missing'],
])('with %j, "%s" stays as it is', (values, message) => {
  expect(knowing(values).reader.scrub(message)).toBe(message);
});

test.each([
  [{ username: 'app' }, 'no user "app".', 'no user "[redacted]".'],
  [{ password: 'abc' }, '/login/abc?next=%3Aabc', '/login/[redacted]?next=%3A[redacted]'],
  [{ password: 'plainwords' }, 'xplainwordsx', 'x[redacted]x'],
  [{ password: 'correct-horse-battery' }, 'bad: correct-horse', 'bad: [redacted]'],
  [{ settings }, 'swordfish or 7f3a9c1e5b2d', '[redacted] or[redacted]'],
  [{ url: 'db://app:pw1@db' }, 'pw1 is wrong', '[redacted] is wrong'],
])('with %j, "%s" is redacted', (values, message, shown) => {
  expect(knowing(values).reader.scrub(message)).toBe(shown);
});

test("the excerpt in a parser's error is hidden, even if it is words", () => {
  const phrase = 'correct horse battery staple';
  const { reader, runtime } = knowing({ password: phrase });
  for (const redactor of [reader, runtime])
    expect(redactor.scrub(parseFailure(phrase))).toContain('"[redacted]"');
  expect(runtime.scrub(parseFailure('something else'))).toBe(parseFailure('something else'));
});

test('other runs hide whole values, but neither words nor pieces', () => {
  const { other } = knowing({ env: 'production', password: 'swordfish', id: '7f3a9c1e5b2d' });
  expect(other.scrub('production swordfish 7f3a9c1e5b2d 7f3a9c1e5b2')).toBe(
    'production [redacted] [redacted] 7f3a9c1e5b2',
  );
});

test('a JSON patch of a Secret is read by its paths', () => {
  const run = new SecretRedactor().scope();
  const body = [
    { op: 'add', path: '/data/a', value: btoa('first') },
    { op: 'add', path: '/stringData', value: { b: 'second' } },
  ];
  run.addWrite({ kind: Secret, body });
  expect(run.scrub('first, second')).toBe('[redacted], [redacted]');
});

test('a scope keeps no Secret after its work, and the runtime forgets the oldest values', () => {
  const { reader, runtime } = knowing({ user: 'alice', password: 'swordfish' });
  reader.release();
  expect(reader.scrub('alice swordfish')).toBe('alice [redacted]');
  for (let n = 0; n < 1000; n++)
    runtime.addFrom({ kind: 'Secret', stringData: { token: `${n}`.padEnd(10_000, 'x') } });
  expect(reader.scrub('alice swordfish')).toBe('alice swordfish');
});

test('with no Secret seen, fields are not even looked at', () => {
  const fields = new Proxy({}, { ownKeys: () => expect.unreachable() });
  expect(new SecretRedactor().scope().redact(fields) === fields).toBe(true);
});
