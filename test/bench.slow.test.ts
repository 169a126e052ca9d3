import { once } from 'node:events';
import { createClient } from 'kubeloop';
import { Pod } from 'kubeloop/api/core/v1';
import { expect, test } from 'vitest';
import { launch } from './support/command.js';

const tiny = ['--scale', '0.001'];

async function sideBySide(...args) {
  const command = ['bench/main.js', 'side-by-side', '--json', '--rounds', '1', ...tiny, ...args];
  const { code, stdout } = await launch(process.execPath, command, { env: { GO: 'no-such-go' } })
    .exited;
  return { code, ...JSON.parse(stdout).workloads[0] };
}

test(
  'the side-by-side benchmark measures every row without Go, and fails on a wrong cache',
  { timeout: 180_000 },
  async ({ skip }) => {
    skip(process.platform !== 'linux', 'the benchmark measures through /proc');
    const server = launch(process.execPath, ['bench/serve.js', ...tiny]);
    await Promise.race([once(server.child.stdout, 'data'), server.exited]);
    expect(server.output.stderr).toContain('Ready');
    const kubeconfig = server.output.stdout.trim();

    const result = await sideBySide('--server', kubeconfig, '--peers', 'kubeloop,go');
    expect(result.error).toBeUndefined();
    expect(result.code).toBe(0);
    const cells = (table, measure) =>
      result.tables.find((it) => it.name === table).measures.find((it) => it.name === measure)
        .values;
    for (const [table, measure] of [
      ['idle', 'RSS'],
      ['latency', 'p99'],
      ['converge', 'CPU'],
      ['converge-tenth', 'wall'],
      ['steady', 'requests'],
      ['restart-large', 'wall'],
      ['sync', 'peak RSS'],
      ['sync', 'RSS at rest'],
      ['sync-tenth', 'wall'],
      ['sync-distinct', 'longest pause'],
    ]) {
      expect(cells(table, measure).kubeloop.median).toBeGreaterThan(0);
      expect(cells(table, measure).go).toBe('missing');
    }
    expect(cells('import', 'wall').kubeloop.median).toBeGreaterThan(0);
    expect(cells('converge', 'writes').kubeloop.samples).toEqual([20]);
    expect(cells('restart', 'writes').kubeloop.samples).toEqual([0]);

    expect(cells('steady', 'writes that change nothing').kubeloop.samples).toEqual([0]);

    const client = createClient({ kubeconfig });
    const edit = { metadata: { labels: { 'pod-template-hash': 'edited' } } };
    await Promise.all((await client.list(Pod)).map((pod) => client.patch(Pod, pod, edit)));
    client.close();
    const rows = ['--rows', 'sync'];
    expect(await sideBySide('--server', kubeconfig, '--peers', 'kubeloop', ...rows)).toMatchObject({
      code: 1,
      error: expect.stringContaining('the cache of kubeloop differs from the Pods'),
    });

    server.child.kill('SIGINT');
    expect(await server.exited).toMatchObject({ code: 0 });
  },
);
