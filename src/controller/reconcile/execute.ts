import { isUnavailable } from '../../cache/unavailable.js';
import { apiErrorOf, isConflict, isNotFound, lacksRights } from '../../client/errors.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { errorFields, type LogFields } from '../../support/log.js';
import type { LoopDetector } from '../../diagnostics/loop-detector.js';
import { isTerminal, SupersededError, TimeoutError } from '../../definition/errors.js';
import type { Cluster } from '../../cluster/cluster.js';
import { Reconciliation, type ControllerEnv, type StartRequest } from './reconciliation.js';
import { runOnError, runSteps } from './steps.js';
import type { KeyState } from './key-state.js';

export interface ReconcileResult {
  /** `partial`: the function returned, but a call to some cluster had failed. `aborted`: ended from outside. */
  readonly result: 'success' | 'partial' | 'error' | 'terminal' | 'timeout' | 'aborted';
  readonly hadObject: boolean;
  readonly requeueDelay: number | undefined;
  /** What the run asked to keep running, if it returned. */
  readonly starts: ReadonlyMap<string, StartRequest> | undefined;
  /** After a timeout: resolves when the functions have settled at last. */
  readonly lingering: Promise<unknown> | undefined;
}

interface Attempt {
  readonly error?: Error;
  readonly lingering?: Promise<unknown>;
}

/** Runs a task once, with its `onError`, and reports a failure. It never throws. */
export async function execute(
  stage: ControllerEnv,
  task: KeyState,
  cluster: Cluster,
  trace: LoopDetector,
): Promise<ReconcileResult> {
  const { controller, kind } = stage.blueprint;
  const { tracer } = stage.fleet.base.services;
  const scene = new Reconciliation(stage, task, cluster, trace);
  const attributes = {
    'kubeloop.controller': controller.name,
    'k8s.cluster.name': cluster.name || undefined,
    'k8s.namespace.name': task.key.namespace,
    'k8s.object.kind': kind.kind,
    'k8s.object.name': task.key.name,
  };
  task.dependencies.begin();
  const main = await perform(
    scene,
    (work) => tracer.span(`reconcile ${controller.name}`, 'internal', attributes, work),
    () => runSteps(scene),
  );
  const result = resultOf(scene, main);
  const outcome = {
    result,
    hadObject: scene.hasObject,
    requeueDelay: scene.run.requeueDelay,
    lingering: main.lingering,
    starts: undefined,
  };
  if (result === 'aborted') return outcome;
  report(
    scene,
    main.error ?? (scene.run.failedClusters.values().next().value as Error | undefined),
  );
  if (!main.error) {
    task.dependencies.commit();
    return { ...outcome, starts: scene.starts };
  }
  if (!controller.onError || !scene.hasObject || main.error instanceof SupersededError)
    return outcome;

  const { error } = main;
  const handler = new Reconciliation(stage, task, cluster, trace);
  const handled = await perform(
    handler,
    (work) => work(),
    () => runOnError(handler, error, scene.family().parent.object),
  );
  if (handled.error && resultOf(handler, handled) !== 'aborted') {
    const quiet =
      task.failures > 0 || isUnavailable(handled.error) || handled.error instanceof SupersededError;
    scene.log[quiet ? 'debug' : 'error'](failureFields(handler, handled.error), 'onError failed');
  }
  const delays = [outcome.requeueDelay, handler.run.requeueDelay].filter((it) => it !== undefined);
  return {
    ...outcome,
    requeueDelay: delays.length > 0 ? Math.min(...delays) : undefined,
    lingering:
      (main.lingering ?? handled.lingering) && Promise.all([main.lingering, handled.lingering]),
  };
}

async function perform(
  { run, task }: Reconciliation,
  wrap: (work: () => Promise<void>) => Promise<void>,
  steps: () => Promise<void>,
): Promise<Attempt> {
  task.runs.push(run);
  let settled: Promise<void> | undefined;
  const work = (): Promise<void> => {
    settled = steps().finally(() => {
      run.end();
      task.runs = task.runs.filter((it) => it !== run);
    });
    return run.withinTimeout(settled);
  };
  try {
    await wrap(work);
    return {};
  } catch (thrown) {
    const error = thrown instanceof Error ? thrown : new KubeloopError(messageOf(thrown));
    return { error, lingering: task.runs.includes(run) ? settled?.catch(() => {}) : undefined };
  }
}

function resultOf({ run }: Reconciliation, { error }: Attempt): ReconcileResult['result'] {
  if (run.abortReason) return run.abortReason instanceof TimeoutError ? 'timeout' : 'aborted';
  if (error) return isTerminal(error) ? 'terminal' : 'error';
  return run.failedClusters.size > 0 ? 'partial' : 'success';
}

/** A failure is logged when it first appears, and so is its end. */
function report(scene: Reconciliation, error: Error | undefined): void {
  const { task } = scene;
  const previous = task.error;
  task.error = error && messageOf(error);
  if (!error) {
    if (previous !== undefined && task.reported) scene.log.info('reconciled, after failing');
    task.reported = false;
    return;
  }
  const known = task.error === previous || isUnavailable(error) || error instanceof SupersededError;
  task.reported ||= !known;
  const what = isTerminal(error)
    ? 'reconcile failed, and waits for a change'
    : 'reconcile failed, and will be retried';
  scene.log[known ? 'debug' : 'error'](failureFields(scene, error), what);
}

/** Our own messages quote no Secret, but what a controller throws may, and so may a server that refuses a value. */
function failureFields(scene: Reconciliation, error: Error): LogFields {
  const fields = errorFields(error);
  const mayQuote =
    apiErrorOf(error) && !isConflict(error) && !isNotFound(error) && !lacksRights(error);
  if (error instanceof KubeloopError && !isTerminal(error) && !mayQuote) return fields;
  const { secrets } = scene.trace;
  secrets.addTracked(scene.task.dependencies);
  const scrub = (text: unknown): unknown => (typeof text === 'string' ? secrets.scrub(text) : text);
  return { error: scrub(fields.error), stack: scrub(fields.stack) };
}
