import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startCluster } from 'kubeloop/testing';
import { expect } from 'vitest';
import { kubeloop } from '../support/command.js';

/** A real server whose audit log holds every request of the user who plans. */
export async function startAudited(options = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'kubeloop-plan-'));
  const [policy, log] = ['policy', 'audit'].map((it) => join(folder, it));
  const rules = [{ level: 'Request', users: ['planner'], omitStages: ['RequestReceived'] }];
  writeFileSync(policy, JSON.stringify({ apiVersion: 'audit.k8s.io/v1', kind: 'Policy', rules }));
  const cluster = await startCluster({
    ...options,
    apiServerFlags: [
      `--audit-policy-file=${policy}`,
      `--audit-log-path=${log}`,
      '--disable-admission-plugins=StorageObjectInUseProtection,ServiceAccount',
    ],
  });
  const { kubeconfig } = await cluster.addUser({ name: 'planner', groups: ['system:masters'] });
  const audited = () =>
    readFileSync(log, 'utf8')
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));

  /** Runs the command, and checks that the server saw no write but dry runs. */
  async function plan(args, env = {}) {
    const earlier = audited().length;
    const result = await kubeloop(['plan', ...args, '--kubeconfig', kubeconfig], { env }).exited;
    const requests = audited().slice(earlier);
    const writes = requests.filter(({ verb }) => !['get', 'list', 'watch'].includes(verb));
    const isDryRun = ({ verb, requestURI, requestObject }) =>
      verb.startsWith('delete')
        ? requestObject?.dryRun?.[0] === 'All'
        : new URL(requestURI, 'https://server').searchParams.get('dryRun') === 'All';
    expect(writes.filter((it) => !isDryRun(it))).toEqual([]);
    return { ...result, requests, writes };
  }

  return {
    cluster,
    plan,
    async planAsJson(args, env = {}) {
      const result = await plan([...args, '-o', 'json'], env);
      expect(result.stderr).toBe('');
      return { ...result, ...JSON.parse(result.stdout) };
    },
    async stop() {
      await cluster.stop();
      rmSync(folder, { recursive: true });
    },
  };
}

/** Such as `create ConfigMap shop/web`. */
export const actionsOf = (changes) =>
  changes
    .filter(({ inventory }) => !inventory)
    .map(
      ({ action, kind, namespace, name, cluster }) =>
        `${action} ${kind} ${namespace ? `${namespace}/` : ''}${name}${cluster ? ` in ${cluster}` : ''}`,
    );
