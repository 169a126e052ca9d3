import { mkdtemp, rm } from 'node:fs/promises';
import type { Server } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createClient } from '../../client/client.js';
import type { ClosableClient } from '../../client/types.js';
import { KubeloopError } from '../../support/errors.js';
import { closeServer, listen } from '../../support/listen.js';
import { createListener } from '../fake/http/listener.js';
import { FakeServer } from '../fake/server.js';
import { installCrds } from '../install-crds.js';
import { writeKubeconfig } from '../kubeconfig.js';
import { Controllers } from './controllers.js';
import { Router } from './router.js';
import { Shard } from './shard.js';
import type {
  FakeKcp,
  FakeKcpOptions,
  FakeShard,
  FakeWorkspace,
  FakeWorkspaceOptions,
} from './types.js';
import { KcpState } from './state.js';

/** Starts the front proxy, the shard `root` and the workspace `root`. */
export async function startInstallation(options: FakeKcpOptions): Promise<FakeKcp> {
  const state = new KcpState(options);
  const template = await FakeServer.create({ kinds: state.kinds, controllers: [] });
  const router = new Router(state, template.cluster);
  const controllers = new Controllers(state, options.lag ?? 5);
  const folder = await mkdtemp(join(tmpdir(), 'kubeloop-kcp-'));
  const listeners = new Set<Server>();
  const clients: ClosableClient[] = [];
  let frontProxy: string;
  let stopped: Promise<void> | undefined;

  async function open(shard?: Shard): Promise<{ listener: Server; url: string }> {
    const listener = createListener((request, response) => router.handle(request, response, shard));
    listeners.add(listener);
    const address = shard?.url ? new URL(shard.url).host : '127.0.0.1:0';
    return { listener, url: `http://${await listen(listener, address, 'an in-memory kcp')}` };
  }

  async function close(listener: Server): Promise<void> {
    if (listeners.delete(listener)) await closeServer(listener, AbortSignal.abort());
  }

  async function addShard(name: string): Promise<FakeShard> {
    if (state.shards.has(name)) throw new KubeloopError(`the shard "${name}" exists already`);
    const shard = new Shard(name);
    state.shards.set(name, shard);
    let opened = await open(shard);
    shard.url = opened.url;
    for (const workspace of state.workspaces) controllers.wake(workspace);
    return {
      name,
      url: shard.url,
      async takeDown() {
        shard.isUp = false;
        router.disconnect(shard);
        await close(opened.listener);
      },
      async bringUp() {
        if (shard.isUp || stopped) return;
        shard.isUp = true;
        opened = await open(shard);
      },
    };
  }

  async function createWorkspace(
    path: string,
    { type, shard = 'root', crds = [] }: FakeWorkspaceOptions = {},
  ): Promise<FakeWorkspace> {
    const { name } = await state.create(path, shard, type);
    const connection = { server: `${frontProxy}/clusters/${path}` };
    const client = createClient({ connection });
    clients.push(client);
    const kubeconfig = join(folder, name);
    await writeKubeconfig(kubeconfig, connection);
    await installCrds(client, crds);
    return { name, path, connection, client, kubeconfig };
  }

  async function shutDown(): Promise<void> {
    for (const client of clients) client.close();
    controllers.stop();
    state.close();
    template.close();
    await Promise.all([...listeners].map(close));
    await rm(folder, { recursive: true, force: true });
  }

  const stop = (): Promise<void> => (stopped ??= shutDown());
  try {
    frontProxy = (await open()).url;
    await addShard('root');
    const { connection, client, kubeconfig } = await createWorkspace('root', options);
    return {
      connection,
      client,
      kubeconfig,
      createWorkspace,
      deleteWorkspace: (path) => state.delete(path),
      addShard,
      watches: () => [...router.watches.values()],
      intercept(interceptor) {
        router.interceptors.add(interceptor);
        return () => void router.interceptors.delete(interceptor);
      },
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
