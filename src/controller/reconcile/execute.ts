import type { Cluster } from '../../cluster/cluster.js';
import { isTerminal, SupersededError, TimeoutError } from '../../definition/errors.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { CallScope } from '../../tracking/call-scope.js';
import { secretsReadBy } from '../../tracking/read-subscription.js';
import type { ControllerEnv } from './controller-env.js';
import { logOnErrorFailure, logResult } from './failure-log.js';
import type { KeyState } from './key-state.js';
import { Reconciliation, type ReconciliationOptions } from './reconciliation.js';
import type { ReconcileResult } from './result.js';
import { runOnError, runSteps } from './steps.js';

/** How one of the user's functions ended. */
interface Attempt {
  readonly error?: Error;
  /** Set if it timed out and is still running. */
  readonly lingering?: Promise<unknown>;
}

/** Runs a key once, with its `onError`, and logs a failure. It never throws. */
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
  const result = await runKey({ env, keyState, home, observer, redactor });
  observer.ended(result);
  if (result.lingering) void result.lingering.then(() => redactor.release());
  else redactor.release();
  return result;
}

async function runKey(options: ReconciliationOptions): Promise<ReconcileResult> {
  const { env, keyState, home } = options;
  const { controller, kind } = env.spec;
  const reconciliation = new Reconciliation(options);
  const { callScope } = reconciliation;
  const attributes = {
    'kubeloop.controller': controller.name,
    'k8s.cluster.name': home.name || undefined,
    'k8s.namespace.name': keyState.key.namespace,
    'k8s.object.kind': kind.kind,
    'k8s.object.name': keyState.key.name,
  };
  keyState.dependencies.begin();
  const main = await attempt(
    reconciliation,
    () => runSteps(reconciliation),
    (work) => env.runtime.tracer.span(`reconcile ${controller.name}`, 'internal', attributes, work),
  );
  const result = {
    outcome: outcomeOf(callScope, main),
    hadObject: reconciliation.hasObject,
    requeueDelay: callScope.requeueDelay,
    lingering: main.lingering,
    starts: undefined,
  };
  if (result.outcome === 'aborted') return result;
  const { error } = main;
  logResult(
    reconciliation,
    error ?? (callScope.failedClusters.values().next().value as Error | undefined),
  );
  if (!error) {
    keyState.dependencies.commit();
    return { ...result, starts: reconciliation.starts };
  }
  if (!controller.onError || !reconciliation.hasObject || error instanceof SupersededError)
    return result;

  // A second reconciliation, so that `onError` has a fresh signal and deadline.
  const handler = new Reconciliation(options);
  const { object } = reconciliation.childSet().parent;
  const handled = await attempt(handler, () => runOnError(handler, error, object));
  if (handled.error && outcomeOf(handler.callScope, handled) !== 'aborted')
    logOnErrorFailure(reconciliation, handled.error);
  const delays = [result.requeueDelay, handler.callScope.requeueDelay].filter(
    (it) => it !== undefined,
  );
  return {
    ...result,
    requeueDelay: delays.length > 0 ? Math.min(...delays) : undefined,
    lingering:
      (main.lingering ?? handled.lingering) && Promise.all([main.lingering, handled.lingering]),
  };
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
      throw redactor.redactError(thrown);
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
  { abortReason, failedClusters }: CallScope,
  { error }: Attempt,
): ReconcileResult['outcome'] {
  if (abortReason) return abortReason instanceof TimeoutError ? 'timeout' : 'aborted';
  if (error) return isTerminal(error) ? 'terminal' : 'error';
  return failedClusters.size > 0 ? 'partial' : 'success';
}
