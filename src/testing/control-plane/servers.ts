// The flags of Kubernetes' programs, and how to tell that each is ready.
import { join } from 'node:path';
import { abortable, AbortScope } from '../../support/abort.js';
import type { Credentials } from './credentials.js';
import type { Etcd } from './etcd.js';
import { mergeFlags } from './flags.js';
import { launch, probe, type LaunchContext } from './launch.js';
import { kubernetesVersion } from './programs.js';
import type { Program } from './supervisor.js';
import { apiServerFlagsFor, controllerNamesFor } from './version-flags.js';

/** The 29 of Kubernetes 1.29. A program that does not tell is taken for the version that we install. */
export async function minorVersionOf(program: string, context: LaunchContext): Promise<number> {
  const asked = context.supervisor.run(
    'kube-apiserver-version',
    program,
    ['--version'],
    context.env,
  );
  const scope = new AbortScope(context.signal).abortAfter(context.timeout, () => new Error());
  await abortable(asked.ended, scope.signal).catch(() => {});
  scope.release();
  context.signal.throwIfAborted();
  const [, minor = kubernetesVersion.split('.')[1]] = /v1\.(\d+)/.exec(await asked.output()) ?? [];
  return Number(minor);
}

/** Resolves to the server's URL. */
export async function startApiServer(
  program: string,
  context: LaunchContext,
  options: { etcd: Etcd; credentials: Credentials; minor: number; flags: readonly string[] },
): Promise<string> {
  const { etcd, credentials, minor, flags } = options;
  const { authority, admin, files } = credentials;
  const defaults = [
    ...servingFlags(credentials),
    `--etcd-servers=${etcd.url}`,
    `--etcd-cafile=${etcd.files.ca}`,
    `--etcd-certfile=${etcd.files.certificate}`,
    `--etcd-keyfile=${etcd.files.key}`,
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
    ...apiServerFlagsFor(minor, etcd.version),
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
    minor: number;
    controllers: readonly string[];
    flags: readonly string[];
  },
): Promise<void> {
  const { authority, files } = options.credentials;
  const defaults = [
    ...servingFlags(options.credentials),
    `--kubeconfig=${options.kubeconfig}`,
    `--controllers=${controllerNamesFor(options.minor, options.controllers).join(',')}`,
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
