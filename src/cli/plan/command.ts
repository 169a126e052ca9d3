import { resolveConnection } from '../../client/client.js';
import { allowOnlyDryRuns } from '../../client/dry-run-gate.js';
import { describeAction } from '../../client/errors.js';
import { stringifyJson } from '../../objects/json.js';
import { isDnsLabel } from '../../objects/names.js';
import { formatDuration } from '../../support/duration.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { AbortScope } from '../../support/abort.js';
import { UsageError } from '../errors.js';
import { describeFlags } from '../flag-help.js';
import { parseFlags, type Flags } from '../go-flags.js';
import { findRunnable, whatIn } from '../load.js';
import { readObjects } from '../read-objects.js';
import { runFlags, runOptionsOf } from '../run-flags.js';
import { stopSignal } from '../stop-signal.js';
import { formatPlan, summaryOf } from './format.js';
import { guardOutside } from './outside-guard.js';
import { Planner, type PlanRequest } from './planner.js';
import { Recorder } from './recorder.js';

const planFlags = {
  n: { type: 'string', aliases: ['namespace'], help: 'Only the objects of this namespace' },
  f: {
    type: 'string',
    aliases: ['filename'],
    isList: true,
    help: 'A file, a folder or -, whose objects take the place of the stored ones',
  },
  o: { type: 'string', aliases: ['output'], choices: ['text', 'json'], help: 'Without it, text' },
  all: { type: 'boolean', default: false, help: 'Print long lists and values whole' },
  'exit-code': { type: 'boolean', default: false, help: 'Exit 3 if anything would change' },
  'allow-outside': {
    type: 'boolean',
    default: false,
    help: 'Let reconciles open connections and start programs. What those do is real',
  },
  timeout: { type: 'duration', default: 30_000, help: 'The longest that one reconcile may take' },
  kubeconfig: runFlags.kubeconfig,
  context: runFlags.context,
  'log-level': { ...runFlags['log-level'], default: 'silent' },
  help: { type: 'boolean', default: false, aliases: ['h'], help: 'Show this text' },
} as const satisfies Flags;

/** `kubeloop plan`. It takes the flags of `run` too, so that a Deployment's arguments can be passed as they are. */
export async function planCommand(args: readonly string[]): Promise<void> {
  const recorder = new Recorder();
  let isOutsideAllowed = args.some((it) => /^--?allow-outside(=(true|1))?$/.test(it));
  // Before the operator's module is loaded, since that runs its code.
  confine(recorder, () => isOutsideAllowed);
  const print = reserveOutput();

  const named = whatIn(args);
  const found = named === undefined ? undefined : await findRunnable(named);
  // Of two flags with one spelling, the first counts: the populator has its own --namespace.
  const { values, words } = parseFlags({ ...runFlags, ...found?.flags, ...planFlags }, args);
  if (values.help) return print(usage());
  isOutsideAllowed = values['allow-outside'];
  const [what, ...subject] = words;
  if (what === undefined)
    throw new UsageError('say what to plan, such as: kubeloop plan ./operator.ts');
  const { n: namespace, timeout } = values;
  const object = objectOf(subject);
  if (namespace !== undefined && !isDnsLabel(namespace))
    throw new UsageError(`-n: ${JSON.stringify(namespace)} is not the name of a namespace`);
  if (timeout <= 0) throw new UsageError('--timeout must be above 0');
  const files = values.f?.split(',') ?? [];
  const substitutes = (await Promise.all(files.map(readObjects))).flat();

  const signal = stopSignal();
  const preparing = new AbortScope(signal).abortAfter(
    timeout,
    () =>
      new KubeloopError(
        `cannot read the operator's settings from the cluster within ${formatDuration(timeout)}; --log-level=error shows why`,
      ),
  );
  const runnable = found && what === named ? found : await findRunnable(what);
  const given = { ...runOptionsOf(values), probes: undefined, signal: preparing.signal };
  const { operator, options: prepared } = await runnable.prepare(values, given);
  preparing.throwIfAborted();
  preparing.release();
  const options = { ...prepared, signal, connection: await resolveConnection(prepared) };
  const plan = await new Planner(
    { operator, options, namespace, object, substitutes, timeout },
    recorder,
  ).plan();

  const complete = plan.gaps.length === 0;
  if (!complete) process.exitCode = 1;
  else if (values['exit-code'] && plan.changes.length > 0) process.exitCode = 3;
  await print(
    values.o === 'json'
      ? `${stringifyJson({ summary: summaryOf(plan), complete, ...plan }, 2)}\n`
      : formatPlan(plan, values.all),
  );
}

/** Keeps this process from changing anything, for the rest of its life. */
function confine(recorder: Recorder, isOutsideAllowed: () => boolean): void {
  allowOnlyDryRuns({
    withheld: (error) => recorder.stop(error),
    converted({ action, path }, server) {
      if (/^\/apis\/(authorization|authentication)\.k8s\.io\//.test(path)) return;
      const cause = `a write that did not go through ctx was sent as a dry run: ${describeAction(action, path)} in ${server}`;
      if (!recorder.isInBackground) recorder.addGap('notPreviewed', cause);
    },
  });
  guardOutside((act) => {
    if (isOutsideAllowed() && !recorder.isInBackground) return;
    const error = new KubeloopError(
      `it ${act}; skip that if ctx.dryRun is true, or pass --allow-outside`,
    );
    recorder.stop(error);
    throw error;
  });
  // One reconcile's stray error must not end the plan of the others.
  const stray = (error: unknown): void =>
    recorder.stop(new KubeloopError(`nothing caught this error: ${messageOf(error)}`));
  process.on('unhandledRejection', stray).on('uncaughtException', stray);
}

/**
 * Gives the only way to print to stdout: what the operator's code prints goes to stderr. Until that is
 * called, the process does not exit 0, even if that code calls `process.exit`.
 */
function reserveOutput(): (text: string) => Promise<void> {
  const write = process.stdout.write.bind(process.stdout);
  process.stdout.write = process.stderr.write.bind(process.stderr);
  const refuseSuccess = (code: number): void => {
    if (code !== 0) return;
    process.stderr.write(
      "kubeloop: the operator's code ended the process before the plan was made\n",
    );
    process.exitCode = 1;
  };
  process.on('exit', refuseSuccess);
  return (text) => {
    process.off('exit', refuseSuccess);
    return new Promise((resolve) => write(text, () => resolve()));
  };
}

function objectOf(words: readonly string[]): PlanRequest['object'] {
  if (words.length === 0) return undefined;
  const [type, name, extra] = words.flatMap((it) => it.split('/'));
  if (type && name && extra === undefined) return { type, name };
  throw new UsageError(`"${words.join(' ')}" does not name one object; write KIND/NAME`);
}

function usage(): string {
  return `Usage: kubeloop plan WHAT [KIND/NAME] [flags]

Shows what an operator would change in a live cluster, and writes nothing.
WHAT is a .js or .ts module whose default export is an operator, or a bundled controller.
A reconcile that opens a connection or starts a program is stopped. That guards honest
code, and is no sandbox. Exits 1 if the plan is incomplete.

Flags, beside those of "kubeloop run WHAT":
${describeFlags(planFlags).replaceAll(/--(\w)\b/g, '-$1')}

Example:
  kubeloop plan ./greeter.ts -n shop --exit-code
`;
}
