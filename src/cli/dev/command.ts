import { existsSync } from 'node:fs';
import { defaultInspectorAddress } from '../../diagnostics/inspect/address.js';
import { AbortScope } from '../../support/abort.js';
import { createLogger, logLevels, type Logger } from '../../support/log.js';
import { reservePort, type Reservation } from '../../testing/ports.js';
import { writeCertificate } from '../../testing/webhooks.js';
import { bundled } from '../bundled/index.js';
import { UsageError } from '../errors.js';
import { checkModule } from '../load.js';
import { shellLine } from '../shell.js';
import { stopSignal } from '../stop-signal.js';
import { Installer } from './installer.js';
import type { OperatorDescription, Settings } from './messages.js';
import { Reloader } from './reloader.js';
import { connectDevCluster, startDevCluster, type DevCluster } from './dev-cluster.js';

export interface DevFlags {
  readonly inMemory?: boolean;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly webhookAddress?: string;
  readonly inspectAddress?: string;
  readonly logLevel: string;
}

interface Plan {
  readonly what: string;
  readonly args: readonly string[];
  readonly logLevel: Settings['logLevel'];
  /** Reserved until the first version starts. Every later version uses the same ports. */
  readonly ports: { readonly inspector: Reservation; readonly webhooks: Reservation };
  /** The name by which the API server knows this machine. */
  readonly host: string;
}

const defaultFiles = ['src/operator.ts', 'src/operator.js', 'operator.ts', 'operator.js'];
/** Short, as the new code waits for the old to end. */
const gracePeriod = 300;

/** `kubeloop dev`. */
export async function devCommand(words: readonly string[], flags: DevFlags): Promise<void> {
  const lifetime = new AbortScope(stopSignal());
  const context = { log: createLogger({ format: 'text' }), signal: lifetime.signal };
  const plan = await planOf(words, flags);
  const { kubeconfig, inMemory = false } = flags;
  let cluster: DevCluster;
  try {
    cluster = await (kubeconfig
      ? connectDevCluster({ ...flags, kubeconfig }, context)
      : startDevCluster(inMemory, context));
  } catch (error) {
    if (lifetime.aborted) return;
    throw error;
  }
  try {
    await develop(plan, cluster, context.log, lifetime.signal);
  } finally {
    lifetime.abort();
    await cluster.close();
  }
}

/** Finds every mistake that can be found before a cluster is started. */
async function planOf(words: readonly string[], flags: DevFlags): Promise<Plan> {
  const file = words[0]?.startsWith('-') ? undefined : words[0];
  const args = words.slice(file === undefined ? 0 : 1);
  if (args[0] !== undefined && (!args[0].startsWith('-') || bundled.has(file ?? '')))
    throw new UsageError(
      `unexpected argument "${args[0]}"; only a module's own flags may follow --`,
    );
  checkClusterFlags(flags);
  const logLevel = logLevels.find((level) => level === flags.logLevel);
  if (!logLevel) throw new UsageError(`--log-level must be one of ${logLevels.join(', ')}`);
  const [, host, port] = /^([\w.-]+):(\d+)$/.exec(flags.webhookAddress ?? '127.0.0.1:0') ?? [];
  if (!host) throw new UsageError('write --webhook-address like host.docker.internal:9443');
  const what = file ?? defaultFiles.find((path) => existsSync(path));
  if (what === undefined) {
    throw new UsageError(
      `found none of ${defaultFiles.join(', ')}; name the module, or make a project with: kubeloop new DIR`,
    );
  }
  if (!bundled.has(what)) await checkModule(what);

  const inspect = (address: string): Promise<Reservation> => reservePort(address, 'the inspector');
  const inspector = await (flags.inspectAddress === undefined
    ? inspect(defaultInspectorAddress).catch(() => inspect('127.0.0.1:0'))
    : inspect(flags.inspectAddress));
  // A name such as host.docker.internal may resolve only on the server, so listen on all
  // interfaces.
  const interfaces = host === '127.0.0.1' ? host : '';
  const webhooks = await reservePort(`${interfaces}:${port}`, 'webhooks');
  return { what, args, logLevel, host, ports: { inspector, webhooks } };
}

function checkClusterFlags({ kubeconfig, context, webhookAddress, inMemory }: DevFlags): void {
  // An unset shell variable gives an empty value, which must not fall back to another cluster.
  if (kubeconfig === '' || context === '') {
    throw new UsageError(`--${kubeconfig === '' ? 'kubeconfig' : 'context'} is empty`);
  }
  if (kubeconfig && inMemory) {
    throw new UsageError('--kubeconfig and --in-memory exclude each other');
  }
  if (!kubeconfig && (context ?? webhookAddress) !== undefined) {
    throw new UsageError(
      `--${context ? 'context' : 'webhook-address'} needs --kubeconfig, as dev uses no cluster that it is not given`,
    );
  }
}

async function develop(
  plan: Plan,
  cluster: DevCluster,
  log: Logger,
  signal: AbortSignal,
): Promise<void> {
  const { inspector, webhooks } = plan.ports;
  const { certDir, caBundle } = await writeCertificate(cluster.folder, plan.host);
  const installer = new Installer(cluster, log);
  let hasRun = false;
  process.stdout.write(`\n${cluster.introduction}\n\n`);
  const reloader = new Reloader({
    log,
    signal,
    env: confinedTo(cluster),
    settings: {
      what: plan.what,
      args: plan.args,
      logLevel: plan.logLevel,
      target: { url: `https://${plan.host}:${webhooks.port}`, caBundle },
      options: {
        connection: cluster.connection,
        webhooks: { address: webhooks.address, certDir },
        inspect: { address: inspector.address },
        gracePeriod,
      },
    },
    async admit(description) {
      await installer.install(description, signal);
      await Promise.all([inspector.release(), webhooks.release()]);
    },
    onRunning(description) {
      cluster.startControllers();
      log.info(`${description.name} ${hasRun ? 'is reloaded' : 'is running'}`);
      if (!hasRun) process.stdout.write(`\n${hintsOf(description, inspector.address)}\n\n`);
      hasRun = true;
    },
    onIdle: () => installer.suspend(),
  });
  await reloader.run().finally(() => installer.close());
}

/** The environment in which a client that is given no kubeconfig finds this cluster. */
function confinedTo({ kubeconfig }: DevCluster): NodeJS.ProcessEnv {
  const others = /^KUBERNETES_(?:SERVICE_|PORT|MASTER)/;
  const kept = Object.entries(process.env).filter(([name]) => !others.test(name));
  return { ...Object.fromEntries(kept), KUBECONFIG: kubeconfig };
}

function hintsOf({ kind = 'KIND' }: OperatorDescription, address: string): string {
  const flags = address === defaultInspectorAddress ? [] : ['--address', address];
  return `The inspector is at http://${address}/. To ask why an object was reconciled:
  ${shellLine('npx', '--no-install', 'kubeloop', 'explain', `${kind}/NAME`, ...flags)}`;
}
