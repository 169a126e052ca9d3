import { constants } from 'node:os';
import { abortable } from '../../support/abort.js';
import { messageOf } from '../../support/errors.js';
import { Supervisor, type Outcome } from '../control-plane/supervisor.js';

/** A container's command line and variables, with local paths in place of its mounts. */
export interface StandInContainer {
  readonly command: readonly string[];
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  /** Local paths, by the paths that the container would see. */
  readonly mounts: ReadonlyMap<string, string>;
  /** Aborts when the Pod is deleted or the stand-ins stop. */
  readonly signal: AbortSignal;
}

/** What stands in for an image: local programs, or a function that fails by throwing. */
export type StandInImage =
  | {
      /** Runs, with the container's `args`, when it has no `command`. */
      readonly entrypoint?: readonly string[];
      /** The words that a `command` may start with, and the local program for each. */
      readonly commands?: Readonly<Record<string, string>>;
    }
  | ((container: StandInContainer) => unknown);

type Programs = Exclude<StandInImage, (container: StandInContainer) => unknown>;

export interface Exit {
  readonly exitCode: number;
  /** The end of the output. */
  readonly log: string;
}

const maxLogLength = 2048;
/** The exit code of a container that could not start. One that a signal ended adds its number. */
const abnormalExit = 128;

/** `folder` is a program's working folder. It is made here, and removed at the end. */
export async function runContainer(
  image: StandInImage,
  container: StandInContainer,
  folder: string,
): Promise<Exit> {
  try {
    container.signal.throwIfAborted();
    if (typeof image !== 'function') return await runProgram(image, container, folder);
    await image(container);
    return { exitCode: 0, log: '' };
  } catch (error) {
    return { exitCode: 1, log: messageOf(error) };
  }
}

async function runProgram(
  image: Programs,
  { command, args, env, signal }: StandInContainer,
  folder: string,
): Promise<Exit> {
  const [program, ...firstArgs] = localCommand(image, command);
  if (program === undefined) {
    const lacking = command.length > 0 ? `command ${JSON.stringify(command[0])}` : 'entrypoint';
    return { exitCode: abnormalExit, log: `the stand-in for this image lists no ${lacking}` };
  }
  // It ends the program and the program's children, even if this process is killed.
  const supervisor = await Supervisor.start(folder);
  try {
    const variables = { ...env, PATH: process.env.PATH };
    const started = supervisor.run('.output', program, [...firstArgs, ...args], variables, folder);
    const outcome = await abortable(started.ended, signal);
    return exitOf(program, outcome, (await started.output()).slice(-maxLogLength));
  } finally {
    await supervisor.stop();
  }
}

/** Empty if the image lists nothing for this command. */
function localCommand(
  { entrypoint = [], commands = {} }: Programs,
  [word, ...rest]: readonly string[],
): readonly string[] {
  if (word === undefined) return entrypoint;
  return Object.hasOwn(commands, word) ? [commands[word]!, ...rest] : [];
}

function exitOf(program: string, outcome: Outcome, log: string): Exit {
  if (typeof outcome === 'number') return { exitCode: outcome, log };
  const signal: number | undefined = constants.signals[outcome as NodeJS.Signals];
  return signal === undefined
    ? { exitCode: abnormalExit, log: `cannot run ${program}: ${outcome}` }
    : { exitCode: abnormalExit + signal, log };
}
