// The process that runs one version of the user's code. It is started before the next save, and
// then follows the command's messages: prepare, load, run and stop.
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
import { parseFlags } from '../go-flags.js';
import { createImporter, findRunnable, isTypeScript, loadOperator } from '../load.js';
import { declaredFlags, declaredValues } from '../operator-flags.js';
import { sourceLocationOf } from '../stack.js';
import { filesThatCouldFix } from './files-to-watch.js';
import type { OperatorDescription, ParentMessage, ChildMessage, Settings } from './messages.js';
import { createOperatorLog } from './operator-log.js';

let runtime: Runtime | undefined;
const stopping = new AbortController();
const messages = { prepare: next('prepare'), load: next('load'), run: next('run') };
void next('stop').then(() => stopping.abort());
process.on('disconnect', end);
process.on('uncaughtException', (error) => fail(new KubeloopError(crashed(error))));

serve().then(end, fail);

async function serve(): Promise<void> {
  const { settings } = (await messages.prepare) as Extract<ParentMessage, { type: 'prepare' }>;
  const log = createOperatorLog(settings.logLevel);
  process.on('unhandledRejection', (error) => {
    const logger = runtime?.log ?? log;
    logger.error(errorFields(error), 'a promise was rejected and nothing awaited it');
  });
  await warmUp(settings.what);
  registerModuleHooks();

  await messages.load;
  const operator = await load(settings.what);
  const { values, words } = parseFlags(declaredFlags(operator), settings.args);
  if (words.length > 0) throw new KubeloopError(`unexpected argument "${words[0]}"`);
  const flags = declaredValues(operator, values);
  report({ type: 'loaded', description: describe(operator, settings) });

  await messages.run;
  runtime = new Runtime(operator, { ...settings.options, flags, log, signal: stopping.signal });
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

function registerModuleHooks(): void {
  const folder = process.cwd();
  // In a folder that has been deleted the hooks' thread cannot start, and Node waits for it for ever.
  process.chdir('/');
  register('./module-hooks.js', import.meta.url);
  process.chdir(folder);
}

async function load(what: string): Promise<Operator> {
  if (bundled.has(what)) return (await findRunnable(what)).describe({});
  const dependsOn = (...paths: string[]): void => report({ type: 'imported', paths });
  try {
    return await loadOperator(what, dependsOn);
  } catch (error) {
    report({ type: 'missing', paths: filesThatCouldFix((error as Error).cause ?? error) });
    throw error;
  } finally {
    // Neither jiti nor the module hooks report JSON and CommonJS files that were required.
    dependsOn(...Object.keys(createRequire(import.meta.url).cache));
  }
}

function describe(operator: Operator, { target }: Settings): OperatorDescription {
  const subject = operator.controllers[0]?.for;
  const kind = isResource(subject) ? subject : subject?.kind;
  return {
    name: operator.name,
    kind: kind?.kind.toLowerCase(),
    wiring: wiringOf(operator, target),
  };
}

function next(type: ParentMessage['type']): Promise<ParentMessage> {
  return new Promise((resolve) => {
    process.on('message', (message: ParentMessage) => message.type === type && resolve(message));
  });
}

function report(message: ChildMessage, then: () => void = () => {}): void {
  process.send!(message, then);
}

function crashed(error: unknown): string {
  const location = sourceLocationOf(error);
  return `the operator crashed: ${messageOf(error)}${location ? ` (at ${location})` : ''}`;
}

function fail(error: unknown): void {
  const message = error instanceof KubeloopError ? error.message : crashed(error);
  report({ type: 'failed', message: runtime?.redactor.scrub(message) ?? message }, end);
}

function end(): void {
  // Processes that the user's code started must end too, even if the command has been killed.
  process.on('exit', () => killGroup(process.pid));
  process.exit();
}
