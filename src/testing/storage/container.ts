import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { onAbort } from '../../support/abort.js';
import { messageOf } from '../../support/errors.js';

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

export interface Exit {
  readonly exitCode: number;
  /** The end of the output. */
  readonly log: string;
}

const longestLog = 2048;

export async function runContainer(
  image: StandInImage,
  container: StandInContainer,
  cwd: string,
): Promise<Exit> {
  const { command, args, env, signal } = container;
  try {
    if (typeof image === 'function') {
      await image(container);
      return { exitCode: 0, log: '' };
    }
    const { entrypoint = [], commands = {} } = image;
    const [word, ...rest] = command;
    const [program, ...first] =
      word === undefined
        ? entrypoint
        : Object.hasOwn(commands, word)
          ? [commands[word]!, ...rest]
          : [];
    if (program === undefined) {
      const lacking = word === undefined ? 'entrypoint' : `command ${JSON.stringify(word)}`;
      return { exitCode: 128, log: `the stand-in for this image lists no ${lacking}` };
    }
    signal.throwIfAborted();
    // A group of its own, so that a shell's children end with it.
    const child = spawn(program, [...first, ...args], {
      cwd,
      env: { ...env, PATH: process.env.PATH },
      stdio: ['ignore', 'pipe', 'pipe'],
      detached: true,
    });
    let log = '';
    for (const output of [child.stdout, child.stderr])
      output.on('data', (chunk) => (log = `${log}${chunk}`.slice(-longestLog)));
    const kill = (): void => {
      try {
        if (child.pid) process.kill(-child.pid, 'SIGKILL');
      } catch {
        // It has ended already.
      }
    };
    child.once('exit', kill);
    const stopListening = onAbort(signal, kill);
    const [code] = (await once(child, 'close').finally(stopListening)) as [number | null];
    return { exitCode: code ?? 137, log };
  } catch (error) {
    return { exitCode: 1, log: messageOf(error) };
  }
}
