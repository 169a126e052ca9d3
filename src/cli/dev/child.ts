// The process that runs one version of the user's code. It is started ahead of need.
import { createRequire, register } from 'node:module';
import { resolve } from 'node:path';
import { isResource } from '../../objects/resource.js';
import type { Operator } from '../../runtime/operator.js';
import { Runtime } from '../../runtime/runtime.js';
import { createTracer } from '../../runtime/tracing.js';
import { pause } from '../../support/abort.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { errorFields } from '../../support/log.js';
import { killGroup } from '../../testing/control-plane/process-group.js';
import { wiringOf } from '../../testing/webhooks.js';
import { bundled } from '../bundled/index.js';
import { createImporter, findRunnable, isTypeScript, loadOperator } from '../load.js';
import { placeOf } from '../stack.js';
import { filesThatWouldMend } from './mending.js';
import type { Description, Order, Report, Settings } from './messages.js';
import { createOperatorLog } from './operator-log.js';

const stopping = new AbortController();
const orders = { prepare: next('prepare'), load: next('load'), run: next('run') };
void next('stop').then(() => stopping.abort());
process.on('disconnect', end);
process.on('uncaughtException', (error) => fail(new KubeloopError(crashed(error))));

serve().then(end, fail);

async function serve(): Promise<void> {
  const { settings } = (await orders.prepare) as Extract<Order, { type: 'prepare' }>;
  const log = createOperatorLog(settings.logLevel);
  process.on('unhandledRejection', (error) => {
    log.error(errorFields(error), 'a promise was rejected and nothing awaited it');
  });
  await warmUp(settings.what);
  attachLifeline();

  await orders.load;
  const operator = await load(settings.what);
  report({ type: 'loaded', description: describe(operator, settings) });

  await orders.run;
  const runtime = new Runtime(operator, { ...settings.options, log, signal: stopping.signal });
  const running = runtime.run();
  while (!runtime.isActive && !stopping.signal.aborted) await Promise.race([running, pause(5)]);
  report({ type: 'running' });
  await running;
}

/** Imports what most operators import, so that a reload pays only for the user's own files. */
async function warmUp(what: string): Promise<void> {
  if (bundled.has(what)) return;
  await Promise.all([import('../../diagnostics/inspect/server.js'), createTracer()]);
  const importer = await createImporter(resolve(what));
  if (isTypeScript(what)) {
    const source = 'import a from "a"; export default async (b: string) => a(b);';
    importer.transform({ source, filename: 'sample.ts', ts: true, async: true });
  }
  const packages = ['kubeloop', 'kubeloop/api/core/v1', 'kubeloop/webhook', 'zod'];
  await Promise.allSettled(packages.map((name) => importer.import(name)));
}

function attachLifeline(): void {
  const folder = process.cwd();
  // In a folder that has been deleted the hooks' thread cannot start, and Node waits for it for ever.
  process.chdir('/');
  register('./lifeline.js', import.meta.url);
  process.chdir(folder);
}

async function load(what: string): Promise<Operator> {
  if (bundled.has(what)) return (await findRunnable(what)).describe({});
  const dependsOn = (...paths: string[]): void => report({ type: 'depends', paths });
  try {
    return await loadOperator(what, dependsOn);
  } catch (error) {
    report({ type: 'lacks', paths: filesThatWouldMend((error as Error).cause ?? error) });
    throw error;
  } finally {
    // JSON and CommonJS that was required, which neither jiti nor the hooks tell of.
    dependsOn(...Object.keys(createRequire(import.meta.url).cache));
  }
}

function describe(operator: Operator, { target }: Settings): Description {
  const subject = operator.controllers[0]?.for;
  const kind = isResource(subject) ? subject : subject?.kind;
  return {
    name: operator.name,
    kind: kind?.kind.toLowerCase(),
    wiring: wiringOf(operator, target),
  };
}

function next(type: Order['type']): Promise<Order> {
  return new Promise((resolve) => {
    process.on('message', (order: Order) => order.type === type && resolve(order));
  });
}

function report(message: Report, then: () => void = () => {}): void {
  process.send!(message, then);
}

function crashed(error: unknown): string {
  const place = placeOf(error);
  return `the operator crashed: ${messageOf(error)}${place ? ` (at ${place})` : ''}`;
}

function fail(error: unknown): void {
  const message = error instanceof KubeloopError ? error.message : crashed(error);
  report({ type: 'failed', message }, end);
}

function end(): void {
  // What the user's code started must go too, and the command may no longer be there to see to it.
  process.on('exit', () => killGroup(process.pid));
  process.exit();
}
