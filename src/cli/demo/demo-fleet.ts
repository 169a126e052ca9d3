import { randomUUID } from 'node:crypto';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { resourcesOf } from '../../deploy/crds.js';
import { startInspector, type Inspector } from '../../diagnostics/inspect/server.js';
import { run, type Connection, type Logger, type Operator } from '../../index.js';
import type { RunOptions } from '../../runtime/options.js';
import { AbortScope } from '../../support/abort.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { Teardown } from '../../support/teardown.js';
import { Supervisor } from '../../testing/control-plane/supervisor.js';
import { createServiceAccount } from '../../testing/control-plane/users.js';
import type { StorageStandIns } from '../../testing/storage/stand-ins.js';
import { workloadStandIns } from '../../testing/workloads/stand-ins.js';
import { startLocalCluster, type LocalCluster } from '../local-cluster.js';
import { serveCatalog } from './catalog.js';
import { installFederation, installTenancy } from './install.js';
import { bundledOperators } from './operators.js';
import { startRelay, type Relay } from './relay.js';
import { hubStandIns } from './stand-ins.js';

export type MemberName = 'east' | 'west';
export type ClusterName = 'hub' | MemberName;
type Clusters = Readonly<Record<ClusterName, LocalCluster>>;

/** A running fleet that has no tenant yet. */
export interface DemoFleet extends Pick<StorageStandIns, 'pathOf'> {
  readonly clusters: Clusters;
  /** The hub connects to west through this. The demo's own checks connect directly. */
  readonly linkToWest: Relay;
  readonly catalogUrl: string;
  readonly inspectorUrl: string;
}

export interface DemoFleetOptions {
  readonly inMemory: boolean;
  readonly log: Logger;
  readonly signal: AbortSignal;
  /** Gets each part as it starts, so that a start which fails halfway is undone too. */
  readonly teardown: Teardown;
  readonly onProgress: (message: string) => void;
  /** Called when an operator stops with an error. */
  readonly onFailure: (error: Error) => void;
}

export async function startDemoFleet(options: DemoFleetOptions): Promise<DemoFleet> {
  const { signal, teardown } = options;
  const operators = bundledOperators();
  const clusters = await startClusters(operators, options);
  const { hub, east, west } = clusters;
  const linkToWest = await startRelay(west.connection.server);
  teardown.add(() => linkToWest.close());
  const catalogServer = await serveCatalog();
  teardown.add(() => catalogServer.close());
  const supervisor = await Supervisor.start(join(tmpdir(), `kubeloop-demo-${randomUUID()}`));
  teardown.add(() => supervisor.stop());
  const { operator, provisioner, pathOf } = hubStandIns(supervisor, !hub.hasControllerManager);

  const members = {
    east: await accessForHub(east, signal),
    west: { ...(await accessForHub(west, signal)), server: linkToWest.url },
  };
  const catalogUrl = catalogServer.url;
  await installFederation(hub.client, members, signal);
  await installTenancy(hub.client, { provisioner, catalogUrl }, signal);

  const inspector = await serveInspector(options.log);
  teardown.add(() => inspector.close());
  for (const { connection } of [east, west])
    keepRunning(workloadStandIns().operator, { connection }, options);
  const { connection } = hub;
  keepRunning(operator, { connection }, options);
  for (const bundled of operators) keepRunning(bundled, { connection, inspector }, options);
  return { clusters, linkToWest, catalogUrl, inspectorUrl: inspector.url, pathOf };
}

async function startClusters(
  operators: readonly Operator[],
  { inMemory, log, signal, teardown, onProgress }: DemoFleetOptions,
): Promise<Clusters> {
  // First and alone, so that programs which cannot be installed are tried for only once.
  const hub = await startLocalCluster({
    inMemory,
    log,
    signal,
    onProgress,
    crds: operators.flatMap(resourcesOf),
    controllers: ['persistentvolume-binder-controller'],
    // Only kube-controller-manager, which may be missing, takes this plugin's finalizers off.
    apiServerFlags: ['--disable-admission-plugins=StorageObjectInUseProtection'],
  });
  teardown.add(() => hub.stop());
  const startMember = (): Promise<LocalCluster> => {
    const starting = startLocalCluster({ inMemory: hub.inMemory, signal, onProgress });
    teardown.add(async () => (await starting.catch(() => undefined))?.stop());
    return starting;
  };
  const [east, west] = await Promise.all([startMember(), startMember()]);
  return { hub, east, west };
}

/** A KubeFedCluster signs in with a token, which `kubeloop fed join` would make. */
async function accessForHub(member: LocalCluster, signal: AbortSignal): Promise<Connection> {
  if (member.inMemory) return member.connection;
  const clusterRules = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }];
  const account = { name: 'hub', clusterRules, signal };
  return { ...member.connection, credentials: await createServiceAccount(member.client, account) };
}

/** The default port may be another demo's, or that of `kubeloop dev`. */
function serveInspector(log: Logger): Promise<Inspector> {
  return startInspector({ log }).catch(() => startInspector({ address: '127.0.0.1:0', log }));
}

function keepRunning(
  operator: Operator,
  where: RunOptions,
  { log, teardown, onFailure }: DemoFleetOptions,
): void {
  const stop = new AbortScope();
  const running = run(operator, {
    ...where,
    log: log.child({ operator: operator.name }),
    signal: stop.signal,
    // The clusters are deleted next, so there is no point in finishing a run.
    gracePeriod: 100,
  }).catch((cause: unknown) => {
    if (stop.aborted) return;
    onFailure(new KubeloopError(`${operator.name} stopped: ${messageOf(cause)}`, { cause }));
  });
  teardown.add(() => {
    stop.abort();
    return running;
  });
}
