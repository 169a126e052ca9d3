import { execSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ConfigMap, Namespace, Pod } from 'kubeloop/api/core/v1';
import { expect, test, vi } from 'vitest';
import { kubeloop, project } from '../support/command.js';
import { dev, Note, operator } from './rig.js';

vi.setConfig({ testTimeout: 240_000 });

const note = (name: string, spec = {}) => ({ metadata: { name }, spec });
const shows = (client, text: string) =>
  expect.poll(async () => (await client.get(Note, 'a'))?.status?.text).toBe(text);

test('on a real cluster, code, schemas and webhooks follow each save', async () => {
  const session = dev(project({ 'src/operator.ts': '\nconst broken: = 1;' }));
  const save = (parts) => session.save('src/operator.ts', operator(parts));
  await session.says(/Unexpected token.*operator.ts:2.*\n.*nothing runs/);
  save({ body: `await ctx.apply(ConfigMap, { metadata: { name: 'child' } });` });
  await session.says(/notes is running/);
  const { client } = await session.connect();
  await client.create(Note, note('a'));
  await shows(client, 'one');
  const line = /^ +(.*kubectl --kubeconfig .*)$/m.exec(session.output.stdout)![1]!;
  expect(execSync(line, { encoding: 'utf8' })).toContain('kube-system');
  await client.create(Namespace, { metadata: { name: 'brief' } });
  await client.delete(Namespace, 'brief');
  const containers = [{ name: 'main', image: 'none' }];
  await client.create(Pod, { metadata: { name: 'pod' }, spec: { containers } });

  const resource = 'spec: z.object({ size: z.int().default(3) })';
  save({ resource, text: '`size ${note.spec.size}`', more: 'webhooks: [refusal]' });
  await shows(client, 'size 3');
  const attempt = () => client.create(Note, note('b'), { dryRun: true }).then(() => 'ok', String);
  await expect.poll(attempt).toContain('no more notes');

  save({ resource: `scope: 'Cluster'` });
  await session.says(
    /spec.scope.*immutable.*delete the earlier CRD.*\n.*the last good version runs on/,
  );
  expect(await attempt()).toContain('no more notes');
  save({ text: "'two'" });
  await shows(client, 'two');
  await expect.poll(attempt).toBe('ok');

  expect(await client.get(ConfigMap, 'child')).toBeDefined();
  await client.delete(Note, 'a');
  await expect.poll(() => client.get(ConfigMap, 'child'), { timeout: 90_000 }).toBeUndefined();
  await expect.poll(() => client.get(Namespace, 'brief'), { timeout: 90_000 }).toBeUndefined();
  session.ctrlC();
  expect(await session.exited).toBe(0);
  expect(session.leftovers()).toEqual([]);
});

test.each(['ts', 'js'])('every file that a .%s operator imports is followed', async (type) => {
  const [entry, helper] = [`operator.${type}`, `text.${type}`];
  const importing = operator({ top: `import { text } from './text.js';`, text: 'text' });
  const session = dev(project({ [entry]: operator() }), ['--in-memory']);
  await session.says(/notes is running/);
  const { client } = await session.connect();

  session.save(entry, importing);
  await session.says(/Cannot find module '.*text.js'.*operator\.[tj]s.*\n.*last good version/);
  await client.create(Note, note('a'));
  await shows(client, 'one');
  session.save(helper, '\n\nexport const text = ;');
  await session.says(/Unexpected token.*text\.[tj]s:3/);
  session.save(
    helper,
    `import data from './data.json' with { type: 'json' };\nexport const { text } = data;`,
  );
  await session.says(/Cannot find module '.*data.json'/);
  session.save('data.json', '{"text": "two"}');
  await shows(client, 'two');
  session.save('data.json', '{"text": "three"}');
  await shows(client, 'three');
  const hint = /npx --no-install kubeloop (explain .*)/.exec(session.output.stdout)![1]!;
  const { code, stdout } = await kubeloop(hint.replace('NAME', 'a').split(' ')).exited;
  expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringContaining('default/a') });
  expect(session.output.stderr).not.toMatch(/^ +at /m);
});

test('old code ends before new code starts, whatever it is doing', async () => {
  const top = `import { appendFileSync } from 'node:fs'; const mark = (it) => appendFileSync('marks', it);`;
  const spinning = `console.error('spinning'); for (let i = 0; ; i++) if (i % 1e6 === 0) mark('old ');`;
  const cwd = project({ 'operator.js': operator({ top, body: spinning }) });
  const session = dev(cwd, ['--in-memory']);
  await session.says(/notes is running/);
  const { client } = await session.connect();
  await client.create(Note, note('a'));
  await session.says(/spinning/);

  session.save('operator.js', `console.error('stuck'); for (;;);`);
  await session.says(/stuck/);
  const body = `mark('new '); if (note.metadata.name === 'b') throw new Error('bad \\x1b[2J');
    if (note.metadata.name === 'c') setTimeout(() => { throw new Error('late'); });`;
  session.save('operator.js', operator({ top, body }));
  await shows(client, 'one');
  await client.create(Note, note('b'));
  await session.says(/bad \\u001b\[2J.*\n +at .*operator.js:10/);
  await client.create(Note, note('c'));
  await session.says(/crashed: late \(at .*operator.js:11\)[^]*nothing runs/);
  expect(readFileSync(join(cwd, 'marks'), 'utf8')).toMatch(/^(old )+(new )+$/);
  expect(session.output.stderr).not.toMatch(/starting caches|node:internal|dist\/|\p{Cc}\[2J/u);

  session.save('operator.js', operator({ text: "'two'" }));
  await shows(client, 'two');
});
