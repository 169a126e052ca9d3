import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ConfigMap, Pod } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator, storageStandIns } from 'kubeloop/testing';
import { expect, onTestFinished, test } from 'vitest';
import { folder, launch, processesNaming } from '../support/command.js';

const images = { shell: { commands: { sh: 'sh', absent: '/no/such/program' } } };
const podOf = (container, volumes?) => ({
  metadata: { name: 'a' },
  spec: {
    volumes,
    containers: [
      {
        name: 'main',
        image: 'shell',
        terminationMessagePolicy: 'FallbackToLogsOnError',
        ...container,
      },
    ],
  },
});
const shell = (script) => ({ command: ['sh', '-c', script] });

async function start(place = folder()) {
  const cluster = await startFakeCluster();
  onTestFinished(cluster.stop);
  const operator = await startOperator(
    storageStandIns({ folder: place, images }).operator,
    cluster,
  );
  onTestFinished(operator.stop);
  const { client } = cluster;
  const ending = async () => {
    await operator.settled();
    return (await client.get(Pod, 'a'))!.status!.containerStatuses?.[0]!.state!.terminated;
  };
  return { client, operator, ending };
}

test('a Pod says what it waits for, and then finds text and bytes under its mount', async () => {
  const { client, operator, ending } = await start(join(folder(), '$$ and $(HOME)'));
  const copy = join(folder(), 'copy');
  const container = {
    command: ['sh', '-c', 'cat "$1" "$2" > "$0"', copy, '/settings/text', '/settings/bytes'],
    volumeMounts: [{ name: 'settings', mountPath: '/settings/' }],
  };
  await client.create(Pod, podOf(container, [{ name: 'settings', configMap: { name: 'late' } }]));
  expect(await ending()).toBeUndefined();
  expect(operator.logs).toContainEqual(
    expect.objectContaining({ msg: 'waiting for ConfigMap late' }),
  );
  await client.create(ConfigMap, {
    metadata: { name: 'late' },
    data: { text: 'a' },
    binaryData: { bytes: '/wA=' },
  });
  expect(await ending()).toMatchObject({ exitCode: 0, reason: 'Completed' });
  expect([...readFileSync(copy)]).toEqual([97, 255, 0]);
});

test.for([
  ['fails', shell('echo é >&2; exit 3'), { exitCode: 3, message: 'é\n' }],
  ['is killed', shell('kill -TERM $$$$'), { exitCode: 143 }],
  [
    'is missing',
    { command: ['absent'] },
    { exitCode: 128, message: 'cannot run /no/such/program: ENOENT' },
  ],
] as const)('the status tells of a program that %s', async ([, container, expected]) => {
  const { client, ending } = await start();
  await client.create(Pod, podOf(container));
  expect(await ending()).toMatchObject({ reason: 'Error', ...expected });
});

test('a Pod that mounts no volume of its own is refused', async () => {
  const { client } = await start();
  const volumeMounts = [{ name: 'typo', mountPath: '/data' }];
  await expect(client.create(Pod, podOf({ ...shell('true'), volumeMounts }))).rejects.toThrow(
    'Not found: "typo"',
  );
});

test("a Pod's programs end when the test's process is killed", async () => {
  const place = folder();
  const witness = join(place, 'started');
  const pod = podOf(shell(`sh -c 'touch "$0"; sleep 600; :' ${witness} & wait`));
  const script = `
    import { Pod } from 'kubeloop/api/core/v1';
    import { startFakeCluster, startOperator, storageStandIns } from 'kubeloop/testing';
    const cluster = await startFakeCluster();
    await startOperator(storageStandIns(${JSON.stringify({ folder: place, images })}).operator, cluster);
    await cluster.client.create(Pod, ${JSON.stringify(pod)});`;
  const env = { TMPDIR: place };
  const { child } = launch(process.execPath, ['--input-type=module', '-e', script], { env });
  await expect.poll(() => existsSync(witness), { timeout: 50_000 }).toBe(true);
  child.kill('SIGKILL');
  await expect.poll(() => processesNaming(place), { interval: 200 }).toEqual([]);
});
