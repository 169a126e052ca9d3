import { fork, type ChildProcess } from 'node:child_process';
import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import { KubeloopError, messageOf } from '../../support/errors.js';
import { killGroup } from '../../testing/control-plane/process-group.js';
import { isUsersFile } from '../stack.js';
import {
  parentPipeFd,
  type OperatorDescription,
  type ParentMessage,
  type ChildMessage,
  type Settings,
} from './messages.js';

/** How long a process gets to exit, beyond the grace period of its runs. */
const exitTimeoutMs = 200;

/** One version of the user's code, in a process of its own. */
export class OperatorProcess {
  /** The files that it has imported so far, and those that could fix a failed import. */
  readonly files = new Set<string>();
  /** Resolves, to the reason, when the process is gone. */
  readonly ended: Promise<string>;
  hasEnded = false;
  readonly #process: ChildProcess;
  readonly #settings: Settings;

  constructor(settings: Settings, env: NodeJS.ProcessEnv) {
    this.#settings = settings;
    const child = fork(new URL('./child.js', import.meta.url), {
      env,
      execArgv: [],
      // A group of its own: Ctrl-C does not reach it, and what it starts can be ended with it.
      detached: true,
      stdio: ['ignore', 'inherit', 'inherit', 'ipc', 'pipe'],
    });
    this.#process = child;
    const dependOn = (path: string): unknown => isUsersFile(path) && this.files.add(path);
    createInterface(child.stdio[parentPipeFd] as Readable)
      .on('line', (line) => dependOn(JSON.parse(line) as string))
      .on('error', () => {});
    let failure: string | undefined;
    this.#onReport((report) => {
      if (report.type === 'imported') report.paths.forEach(dependOn);
      if (report.type === 'missing') for (const path of report.paths) this.files.add(path);
      if (report.type === 'failed') failure ??= report.message;
    });
    child.on('exit', () => killGroup(child.pid!));
    this.ended = new Promise<string>((resolve) => {
      child.on('error', (error) => resolve(`cannot start the operator: ${messageOf(error)}`));
      child.on('close', (code, signal) =>
        resolve(failure ?? `the operator ended by itself (${signal ?? `exit code ${code}`})`),
      );
    }).finally(() => (this.hasEnded = true));
    this.#send({ type: 'prepare', settings });
  }

  /** Imports the code. Nothing is reconciled yet. */
  load(): Promise<OperatorDescription> {
    this.#send({ type: 'load' });
    return new Promise((resolve, reject) => {
      this.#onReport((report) => report.type === 'loaded' && resolve(report.description));
      void this.ended.then((reason) => reject(new KubeloopError(reason)));
    });
  }

  /** Calls back when its ports are open and its controllers have started. */
  run(onRunning: () => void): void {
    this.#send({ type: 'run' });
    this.#onReport(({ type }) => type === 'running' && onRunning());
  }

  /** Gives its runs their grace period, and resolves when the process is gone. */
  async stop(): Promise<void> {
    this.#send({ type: 'stop' });
    const { gracePeriod = 0 } = this.#settings.options;
    const timer = setTimeout(() => void this.kill(), gracePeriod + exitTimeoutMs);
    await this.ended;
    clearTimeout(timer);
  }

  async kill(): Promise<void> {
    if (!this.hasEnded) killGroup(this.#process.pid!);
    await this.ended;
  }

  #onReport(listener: (report: ChildMessage) => void): void {
    // The user's code may send messages too.
    this.#process.on('message', (report: ChildMessage | null) => report && listener(report));
  }

  #send(message: ParentMessage): void {
    // Sending fails only if the process is gone, and `ended` reports that.
    if (this.#process.connected) this.#process.send(message, () => {});
  }
}
