// The flags of each program, and how to tell that it is ready.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import type { Credentials } from './credentials.js';
import { mergeFlags } from './flags.js';
import { launch, probe, type Limits } from './launch.js';
import type { Program, Supervisor } from './supervisor.js';

export interface LaunchContext extends Limits {
  readonly supervisor: Supervisor;
  readonly env: NodeJS.ProcessEnv;
}

export interface Etcd {
  readonly url: string;
  readonly version: string;
}

export async function startEtcd(program: string, context: LaunchContext): Promise<Etcd> {
  const { supervisor } = context;
  const name = randomUUID();
  const urlOf = (port: number): string => `http://127.0.0.1:${port}`;
  const env = {
    // etcd refuses to start when a variable and a flag set the same thing.
    ...Object.fromEntries(Object.entries(context.env).filter(([key]) => !key.startsWith('ETCD_'))),
    ...(process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {}),
  };
  const flagsFor = (port: number): string[] => [
    `--name=${name}`,
    `--data-dir=${join(supervisor.folder, `etcd-${port}`)}`,
    `--listen-client-urls=${urlOf(port)}`,
    `--advertise-client-urls=${urlOf(port)}`,
    `--listen-peer-urls=${urlOf(0)}`,
    '--unsafe-no-fsync',
    // A lone member elects itself after one timeout, a second by default.
    '--heartbeat-interval=20',
    '--election-timeout=100',
  ];
  const port = await launch(
    {
      start: (port) => supervisor.run('etcd', program, flagsFor(port), env),
      async isReady(port, signal) {
        const url = `${urlOf(port)}/v3/cluster/member/list`;
        return (await probe(url, { method: 'POST', signal }, '{}'))?.includes(name) ?? false;
      },
    },
    context,
  );
  const versions = await probe(`${urlOf(port)}/version`, { signal: context.signal });
  return { url: urlOf(port), version: /"etcdserver":"([^"]*)"/.exec(versions ?? '')?.[1] ?? '' };
}

/** Resolves to the server's URL. */
export async function startApiServer(
  program: string,
  context: LaunchContext,
  { etcd, credentials, flags }: { etcd: Etcd; credentials: Credentials; flags: readonly string[] },
): Promise<string> {
  const { authority, admin, files } = credentials;
  const defaults = [
    ...servingFlags(credentials),
    `--etcd-servers=${etcd.url}`,
    `--client-ca-file=${files.ca}`,
    '--authorization-mode=RBAC',
    '--allow-privileged=true',
    '--service-cluster-ip-range=10.0.0.0/16',
    '--service-account-issuer=https://kubernetes.default.svc',
    `--service-account-key-file=${files.tokenKey}`,
    `--service-account-signing-key-file=${files.tokenKey}`,
    // Nothing makes the `default` account that this plugin demands of a Pod.
    '--disable-admission-plugins=ServiceAccount',
    // Otherwise the server looks for a default route, and fails on a machine that is offline.
    '--advertise-address=127.0.0.1',
    '--endpoint-reconciler-type=none',
    // Streamed lists need progress reports, which etcd 3.4 does not give.
    ...(etcd.version.startsWith('3.4.') ? ['--feature-gates=WatchList=false'] : []),
  ];
  const args = mergeFlags(defaults, flags, ['--secure-port']);
  const tls = { ca: authority.certificate, cert: admin.certificate, key: admin.key };
  const port = await launch(
    {
      start: (port) => run(context, 'kube-apiserver', program, args, port),
      async isReady(port, signal) {
        // The namespaces are made in the background, and `default` is the last of them.
        for (const path of ['/readyz', '/api/v1/namespaces/default']) {
          if (!(await probe(secureUrl(port) + path, { ...tls, signal }))) return false;
        }
        return true;
      },
    },
    context,
  );
  return secureUrl(port);
}

export async function startControllerManager(
  program: string,
  context: LaunchContext,
  options: {
    credentials: Credentials;
    kubeconfig: string;
    controllers: readonly string[];
    flags: readonly string[];
  },
): Promise<void> {
  const { authority, files } = options.credentials;
  const defaults = [
    ...servingFlags(options.credentials),
    `--kubeconfig=${options.kubeconfig}`,
    `--controllers=${options.controllers.join(',')}`,
    '--leader-elect=false',
    `--root-ca-file=${files.ca}`,
    `--service-account-private-key-file=${files.tokenKey}`,
    `--flex-volume-plugin-dir=${join(context.supervisor.folder, 'volume-plugins')}`,
    // The defaults are paced for large clusters, and would make tests wait.
    '--pvclaimbinder-sync-period=1s',
    '--kube-api-qps=500',
    '--kube-api-burst=1000',
  ];
  const args = mergeFlags(defaults, options.flags, ['--secure-port']);
  await launch(
    {
      start: (port) => run(context, 'kube-controller-manager', program, args, port),
      isReady: async (port, signal) =>
        Boolean(await probe(`${secureUrl(port)}/healthz`, { ca: authority.certificate, signal })),
    },
    context,
  );
}

function run(
  context: LaunchContext,
  name: string,
  program: string,
  args: readonly string[],
  port: number,
): Program {
  return context.supervisor.run(name, program, [...args, `--secure-port=${port}`], context.env);
}

function servingFlags({ files }: Credentials): string[] {
  return [
    '--bind-address=127.0.0.1',
    `--tls-cert-file=${files.certificate}`,
    `--tls-private-key-file=${files.key}`,
  ];
}

function secureUrl(port: number): string {
  return `https://127.0.0.1:${port}`;
}
