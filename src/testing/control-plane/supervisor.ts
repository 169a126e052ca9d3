import { spawn, type ChildProcess } from 'node:child_process';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { killGroup } from './process-group.js';

// Text, so that it runs the same from source, from a build and from a bundle.
const script = `
const { spawn } = require('node:child_process');
const fs = require('node:fs');
const [folder] = process.argv.slice(1);
const folders = [folder];
const running = new Set();
let stopping = false;

function stop() {
  stopping = true;
  for (const child of running) child.kill('SIGKILL');
  if (running.size > 0) return;
  for (const path of folders) fs.rmSync(path, { recursive: true, force: true, maxRetries: 5 });
  // What the programs started in their turn is in this process group too.
  if (process.platform !== 'win32') process.kill(0, 'SIGKILL');
  process.exit();
}

function run({ id, command, args, env, cwd, log }) {
  const output = fs.openSync(log, 'w');
  const child = spawn(command, args, { env, cwd, stdio: ['ignore', output, output], windowsHide: true });
  fs.closeSync(output);
  running.add(child);
  const ended = (outcome) => {
    running.delete(child);
    if (stopping) stop();
    else process.send({ id, outcome }, () => {});
  };
  child.on('error', (error) => ended(error.code));
  child.on('exit', (code, signal) => ended(signal ?? code));
}

for (const event of ['disconnect', 'SIGINT', 'SIGTERM', 'SIGHUP', 'uncaughtException']) process.on(event, stop);
process.on('message', (message) => {
  if (message.remove) folders.push(message.remove);
  else if (message.stop) stop();
  else if (!stopping) run(message);
});
try {
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  process.send({ id: 0, outcome: 0 }, () => {});
} catch (error) {
  process.send({ id: 0, outcome: error.code }, () => process.exit());
}
if (!process.connected) stop();
`;

/** An exit code, a signal's name, or why a program could not start. */
export type Outcome = number | string;

export interface Program {
  readonly name: string;
  readonly ended: Promise<Outcome>;
  /** What it has printed so far. */
  output(): Promise<string>;
}

/**
 * A process that owns a folder and the programs started through it. It ends them and removes the
 * folder when this process goes away, which no handler here could do after a SIGKILL.
 */
export class Supervisor {
  readonly folder: string;
  readonly #process: ChildProcess;
  readonly #gone: Promise<Outcome>;
  readonly #waiting = new Map<number, (outcome: Outcome) => void>();
  #lastId = 0;
  #stopped: Promise<void> | undefined;

  /** Resolves when the folder has been made. */
  static async start(folder: string): Promise<Supervisor> {
    const supervisor = new Supervisor(folder);
    const outcome = await supervisor.#outcomeOf(0);
    if (outcome === 0) return supervisor;
    throw new KubeloopError(`cannot make the folder ${folder}: ${outcome}`);
  }

  private constructor(folder: string) {
    this.folder = folder;
    this.#process = spawn(process.execPath, ['-e', script, folder], {
      // A group of its own, so that it outlives a signal to ours.
      detached: true,
      windowsHide: true,
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
      env: { ...process.env, NODE_OPTIONS: '' },
    });
    this.#process.on('message', ({ id, outcome }: { id: number; outcome: Outcome }) =>
      this.#waiting.get(id)?.(outcome),
    );
    this.#gone = new Promise((resolve) => {
      this.#process.on('error', (error) => resolve(messageOf(error)));
      this.#process.on('exit', () => {
        // For the case that the supervisor itself was killed.
        killGroup(this.#process.pid!);
        resolve('its supervisor ended');
      });
    });
  }

  run(
    name: string,
    command: string,
    args: readonly string[],
    env: NodeJS.ProcessEnv,
    cwd?: string,
  ): Program {
    const id = ++this.#lastId;
    const log = join(this.folder, `${name}.log`);
    this.#send({ id, command, args, env, cwd, log });
    return {
      name,
      ended: this.#outcomeOf(id),
      output: () => readFile(log, 'utf8').catch(() => ''),
    };
  }

  /** Has another folder removed at the end. */
  alsoRemove(folder: string): void {
    this.#send({ remove: folder });
  }

  /** Resolves when the programs and the folder are gone. */
  stop(): Promise<void> {
    this.#send({ stop: true });
    return (this.#stopped ??= this.#gone.then(() =>
      rm(this.folder, { recursive: true, force: true, maxRetries: 5 }),
    ));
  }

  #send(message: object): void {
    // A failure means that the supervisor is gone, which every waiter learns from its exit.
    if (this.#process.connected) this.#process.send(message, () => {});
  }

  #outcomeOf(id: number): Promise<Outcome> {
    return Promise.race([
      new Promise<Outcome>((resolve) => this.#waiting.set(id, resolve)),
      this.#gone,
    ]);
  }
}

/** The line of a program's output that most likely says why it failed. */
export async function failureLineOf(program: Program): Promise<string> {
  const lines = (await program.output())
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);
  const verdict = /^(?:Error:|panic:|critical|flag provided)|command failed|"level":"fatal"| C \| /;
  const line = lines.findLast((text) => verdict.test(text)) ?? lines.at(-1);
  return line?.slice(0, 500) ?? 'it printed nothing';
}
