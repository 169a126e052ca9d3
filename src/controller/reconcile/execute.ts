import type { Cluster } from '../../cluster/cluster.js';
import { isTerminal, SupersededError, TimeoutError } from '../../definition/errors.js';
import type { Fields } from '../../objects/json.js';
import type { KubernetesObject } from '../../objects/types.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { SpanAttributes } from '../../support/tracing.js';
import type { CallScope } from '../../tracking/call-scope.js';
import { secretsReadBy } from '../../tracking/read-subscription.js';
import { isWaiting } from '../../tracking/waiting.js';
import type { ControllerEnv } from './controller-env.js';
import { showFailure } from './failure-event.js';
import { logOnErrorFailure, logResult, textOf } from './failure-log.js';
import type { KeyState } from './key-state.js';
import type { ProgressKeeper } from './progress-keeper.js';
import { Reconciliation, type ReconciliationOptions } from './reconciliation.js';
import { wentWell, type ReconcileResult } from './result.js';
import { replaceStatus } from './status.js';
import { runOnError, runSteps } from './steps.js';

/** How one of the user's functions ended. */
interface Attempt {
  readonly error?: Error;
  /** Set if it timed out and is still running. */
  readonly lingering?: Promise<unknown>;
}

/** Runs a key once, with its `onError` and its standard conditions, and reports a failure. It never throws. */
export async function execute(
  env: ControllerEnv,
  keyState: KeyState,
  home: Cluster,
): Promise<ReconcileResult> {
  const redactor = env.runtime.redactor.scope(() => secretsReadBy(keyState.dependencies));
  const observer = env.observe({
    spec: env.spec,
    keyState,
    reasons: keyState.takeReasons(),
    redactor,
  });
  const run = (): Promise<ReconcileResult> =>
    runKey({ env, keyState, home, observer, redactor, shared: { warnings: [] } });
  const result = await (observer.around?.(run) ?? run());
  observer.ended(result);
  if (result.lingering) void result.lingering.then(() => redactor.release());
  else redactor.release();
  return result;
}

/** Loaded by the first controller that asks for standard conditions, since it brings the rules of health. */
let progressModule: Promise<typeof import('./progress-keeper.js')> | undefined;

async function runKey(options: ReconciliationOptions): Promise<ReconcileResult> {
  const { env, keyState, shared } = options;
  const { controller } = env.spec;
  const run = new Reconciliation(options);
  const { callScope } = run;
  const keeper =
    controller.conditions &&
    new (await (progressModule ??= import('./progress-keeper.js'))).ProgressKeeper(run);
  shared.progress = keeper;
  keyState.dependencies.begin();
  const main = await attempt(
    run,
    () => runSteps(run),
    (work) =>
      env.runtime.tracer.span(`reconcile ${controller.name}`, 'internal', attributesOf(run), work),
  );
  const { error } = main;
  const failure = error ?? (callScope.failedClusters.values().next().value as Error | undefined);
  let result: ReconcileResult = {
    outcome: outcomeOf(callScope, main),
    error: failure,
    waiting: error ? undefined : run.waiting,
    recreations: run.recreations,
    hadObject: run.hasObject,
    requeueDelay: callScope.requeueDelay,
    lingering: main.lingering,
    starts: undefined,
  };
  if (result.outcome === 'aborted') return result;
  if (result.waiting && result.waiting.message !== keyState.waiting)
    run.log.debug(result.waiting.message);
  keyState.waiting = result.waiting?.message;
  if (result.outcome === 'success') keyState.waitingSince = undefined;
  if (!error) {
    keyState.dependencies.commit();
    // A pause changes nothing, so the controllers that the object has started go on.
    if (!keyState.object.pause) result = { ...result, starts: run.starts };
  }
  if (!run.hasObject || error instanceof SupersededError) {
    logResult(run, failure);
    keyState.endFailureEvent();
    return result;
  }

  let text = textOf(run, failure);
  keeper?.ended(text, result.outcome === 'terminal');
  if (failure) logResult(run, failure, text);
  if (error && controller.onError) {
    result = await withOnError(result, error, run, options);
    // It may have read another Secret.
    text = textOf(run, failure);
  }
  const unwritten = keeper && (await writeProgress(keeper, run, options));
  // A failure to write conditions must be retried, even after a result that would not be.
  if (unwritten && (wentWell(result.outcome) || result.outcome === 'terminal'))
    result = { ...result, outcome: isTerminal(unwritten) ? 'terminal' : 'error' };
  if (!failure) logResult(run, unwritten);
  showFailure(run, result.outcome, text ?? textOf(run, unwritten) ?? keyState.object.pause);
  return withDelay(result, keeper?.recheckDelay);
}

function attributesOf({ env: { spec }, home, keyState: { key } }: Reconciliation): SpanAttributes {
  return {
    'kubeloop.controller': spec.controller.name,
    'k8s.cluster.name': home.name || undefined,
    'k8s.namespace.name': key.namespace,
    'k8s.object.kind': spec.kind.kind,
    'k8s.object.name': key.name,
  };
}

async function withOnError(
  result: ReconcileResult,
  error: Error,
  run: Reconciliation,
  options: ReconciliationOptions,
): Promise<ReconcileResult> {
  // A second reconciliation, so that `onError` has a fresh signal and deadline.
  const handler = new Reconciliation(options);
  const { object } = run.childSet().parent;
  const handled = await attempt(handler, () => runOnError(handler, error, object));
  if (handled.error && outcomeOf(handler.callScope, handled) !== 'aborted')
    logOnErrorFailure(run, handled.error);
  const lingering =
    (result.lingering ?? handled.lingering) && Promise.all([result.lingering, handled.lingering]);
  return withDelay({ ...result, lingering }, handler.callScope.requeueDelay);
}

/** Writes the standard conditions, if they differ. Resolves to the error if that fails. */
async function writeProgress(
  keeper: ProgressKeeper,
  run: Reconciliation,
  options: ReconciliationOptions,
): Promise<Error | undefined> {
  const { object } = run.childSet().parent;
  const change = (latest: KubernetesObject): Fields | undefined =>
    keeper.finalStatus(latest, run.generation);
  if (!change(object)) return undefined;
  // The run's own signal may have aborted at its timeout.
  const writer = new Reconciliation(options);
  writer.setObject(object, () => undefined);
  const { error } = await attempt(writer, () => replaceStatus(writer.childSet().parent, change));
  return error instanceof SupersededError || writer.callScope.abortReason ? undefined : error;
}

function withDelay(result: ReconcileResult, delay: number | undefined): ReconcileResult {
  if (delay === undefined) return result;
  return { ...result, requeueDelay: Math.min(delay, result.requeueDelay ?? Infinity) };
}

/** Runs the steps within the controller's timeout, and catches what they throw. */
async function attempt(
  { callScope, keyState, redactor }: Reconciliation,
  steps: () => Promise<void>,
  inSpan = (work: () => Promise<void>): Promise<void> => work(),
): Promise<Attempt> {
  keyState.callScopes.push(callScope);
  let settled: Promise<void> | undefined;
  const work = (): Promise<void> => {
    settled = steps().finally(() => {
      callScope.end();
      keyState.callScopes = keyState.callScopes.filter((it) => it !== callScope);
    });
    return callScope.withinTimeout(settled).catch((thrown: unknown) => {
      if (!(callScope.waits && isWaiting(thrown))) throw redactor.redactError(thrown);
    });
  };
  try {
    await inSpan(work);
    return {};
  } catch (thrown) {
    const error = errorOf(thrown);
    const isRunning = keyState.callScopes.includes(callScope);
    return { error, lingering: isRunning ? settled?.catch(() => {}) : undefined };
  }
}

function errorOf(thrown: unknown): Error {
  if (!(thrown instanceof Error)) return new KubeloopError(messageOf(thrown));
  if (!(thrown instanceof RangeError && thrown.message.includes('call stack'))) return thrown;
  return new KubeloopError(
    'the call stack overflowed: an object that this run handles is nested too deeply, or a function calls itself without end',
    { cause: thrown },
  );
}

function outcomeOf(
  { abortReason, failedClusters, waits }: CallScope,
  { error }: Attempt,
): ReconcileResult['outcome'] {
  if (abortReason) return abortReason instanceof TimeoutError ? 'timeout' : 'aborted';
  if (error) return isTerminal(error) ? 'terminal' : 'error';
  if (failedClusters.size > 0) return 'partial';
  return waits ? 'waiting' : 'success';
}
