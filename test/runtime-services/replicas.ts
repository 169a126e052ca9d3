import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { expect, onTestFinished } from 'vitest';
import { writeKubeconfig } from '../../src/testing/kubeconfig.js';
import type { useCluster } from './rig.js';

const command = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const operator = fileURLToPath(new URL('operator.js', import.meta.url));

/** The journal's clock. */
export const now = () => Number(process.hrtime.bigint()) / 1e6;

interface Entry {
  what: 'start' | 'write' | 'end' | 'killed';
  replica: string;
  key: string;
  at: number;
}

/** Processes of operator.js under `kubeloop run`, in a namespace of their own. */
export async function deployment(rig: ReturnType<typeof useCluster>, ...shared: string[]) {
  const namespace = await rig.namespace();
  const folder = mkdtempSync(join(tmpdir(), 'kubeloop-replicas-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const file = join(folder, 'journal');
  writeFileSync(file, '');
  const kills: Entry[] = [];

  const journal = (filter: Partial<Entry> = {}): Entry[] =>
    readFileSync(file, 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line): Entry => JSON.parse(line))
      .concat(kills)
      .filter((entry) => Object.entries(filter).every(([name, value]) => entry[name] === value))
      .sort((a, b) => a.at - b.at);

  async function start(
    name: string,
    { flags = [] as string[], connection = rig.cluster.connection } = {},
  ) {
    const kubeconfig = join(folder, name);
    await writeKubeconfig(kubeconfig, { ...connection, namespace });
    const args = [`--kubeconfig=${kubeconfig}`, '--health-probe-bind-address=127.0.0.1:0'];
    const env = { ...process.env, REPLICA: name, JOURNAL: file, NAMESPACE: namespace };
    const child = spawn(
      process.execPath,
      [command, 'run', operator, ...args, ...shared, ...flags],
      { env },
    );
    const exited: Promise<number | null> = once(child, 'close').then(([code]) => code);
    onTestFinished(async () => {
      child.kill('SIGKILL');
      await exited;
    });
    const lines: string[] = [];
    createInterface(child.stderr).on('line', (line) => lines.push(line));
    const log = () => lines.filter((line) => line.startsWith('{')).map((line) => JSON.parse(line));
    return {
      lines,
      log,
      exited,
      signal: (signal: NodeJS.Signals) => void child.kill(signal),
      async kill() {
        child.kill('SIGKILL');
        await exited;
        kills.push({ what: 'killed', replica: name, key: '', at: now() });
      },
      /** Waits for a line of the log. */
      async says(start: string) {
        const find = () => log().find(({ msg }) => msg.startsWith(start));
        await expect.poll(() => (find() ? start : lines.join('\n'))).toBe(start);
        return find();
      },
    };
  }

  return {
    namespace,
    start,
    journal,
    put: (name: string, data: Record<string, string>) =>
      rig.admin.apply(ConfigMap, { metadata: { namespace, name }, data }),
    /** Waits for an entry. */
    async first(filter: Partial<Entry>) {
      await expect.poll(() => journal(filter).length).toBeGreaterThan(0);
      return journal(filter)[0]!;
    },
    /** The runs that began while another run of their key was under way. */
    overlaps() {
      const running = new Map<string, string>();
      const found: Entry[] = [];
      for (const entry of journal()) {
        const { what, key, replica } = entry;
        if (what === 'start' && running.has(key)) found.push(entry);
        if (what === 'start') running.set(key, replica);
        if (what === 'end') running.delete(key);
        if (what === 'killed') running.forEach((by, key) => by === replica && running.delete(key));
      }
      return found;
    },
  };
}
