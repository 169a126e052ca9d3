// etcd holds every Secret in the clear and any user of the machine can reach loopback, so both of
// its ports demand a client certificate.
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { KubeloopError } from '../../support/errors.js';
import { createEtcdCredentials, type EtcdCredentials } from './credentials.js';
import { launch, probe, type LaunchContext } from './launch.js';

export interface Etcd {
  readonly url: string;
  readonly version: string;
  readonly files: EtcdCredentials['files'];
  /** Posts to etcd's JSON gateway, at a path such as `/v3/kv/put`. Resolves to the parsed reply. */
  post(this: void, path: string, body: object): Promise<unknown>;
}

export async function startEtcd(program: string, context: LaunchContext): Promise<Etcd> {
  const { supervisor } = context;
  const { tls, files } = await createEtcdCredentials(supervisor.folder);
  const name = randomUUID();
  const urlOf = (port: number): string => `https://127.0.0.1:${port}`;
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
    ...['--', '--peer-'].flatMap((prefix) => [
      `${prefix}client-cert-auth`,
      `${prefix}trusted-ca-file=${files.ca}`,
      `${prefix}cert-file=${files.certificate}`,
      `${prefix}key-file=${files.key}`,
    ]),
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
        const members = await probe(url, { ...tls, method: 'POST', signal }, '{}');
        return members?.includes(name) ?? false;
      },
    },
    context,
  );
  const url = urlOf(port);
  const versions = await probe(`${url}/version`, { ...tls, signal: context.signal });
  return {
    url,
    version: /"etcdserver":"([^"]*)"/.exec(versions ?? '')?.[1] ?? '',
    files,
    async post(path, body) {
      const reply = await probe(url + path, { ...tls, method: 'POST' }, JSON.stringify(body));
      if (reply === undefined) throw new KubeloopError(`etcd at ${url} refused ${path}`);
      return JSON.parse(reply) as unknown;
    },
  };
}
