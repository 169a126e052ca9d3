/*
 * Hot reload for `kubeloop dev`. Each version of the user's code runs in a process of its own.
 *
 * Guarantees: two versions never reconcile at once, and a version that does not load, or whose CRDs
 * or webhooks the cluster refuses, leaves the last good one running.
 *
 * After each save:
 * - A spare process, which has already imported kubeloop, loads the code. Another save cancels
 *   this.
 * - `admit` installs the new version's CRDs and webhooks.
 * - The old version is stopped, and then the new one runs.
 *
 * What can go wrong: if the running version exits, nothing runs until the next save. A bundled
 * controller has no file to save, so its failure ends the command.
 */
import { relative, resolve } from 'node:path';
import { abortable, AbortScope } from '../../support/abort.js';
import { KubeloopError, messageOf } from '../../support/errors.js';
import type { Logger } from '../../support/log.js';
import { bundled } from '../bundled/index.js';
import { FileWatcher } from './file-watcher.js';
import { packageFilesOf } from './files-to-watch.js';
import type { OperatorDescription, Settings } from './messages.js';
import { OperatorProcess } from './operator-process.js';

export interface ReloaderOptions {
  readonly settings: Settings;
  readonly env: NodeJS.ProcessEnv;
  readonly log: Logger;
  readonly signal: AbortSignal;
  /** Makes the cluster ready for a version. If it throws, the version does not run. */
  admit(description: OperatorDescription): Promise<void>;
  /** Told when a version runs. */
  onRunning(description: OperatorDescription): void;
  /** Told when a failure leaves no version running. */
  onIdle(): Promise<void>;
}

const slowLoadMs = 10_000;

/** Keeps the newest version of the code that works running, and never two at once. */
export class Reloader {
  readonly #options: ReloaderOptions;
  /** The module's path. A bundled controller has none. */
  readonly #entry: string | undefined;
  readonly #lifetime: AbortScope;
  #failure: KubeloopError | undefined;
  #running: { version: OperatorProcess; description: OperatorDescription } | undefined;
  #newest: OperatorProcess | undefined;
  /** A process that is started in advance, so that a reload need not wait for one. */
  #spare: OperatorProcess | undefined;
  /** Steps that change the cluster or what runs, one after the other. */
  #steps = Promise.resolve();

  constructor(options: ReloaderOptions) {
    const { what } = options.settings;
    this.#options = options;
    this.#entry = bundled.has(what) ? undefined : resolve(what);
    this.#lifetime = new AbortScope(options.signal);
  }

  /** Resolves after the signal has aborted, when every process is gone. */
  async run(): Promise<void> {
    const [entry, signal] = [this.#entry, this.#lifetime];
    const packageFiles = entry ? packageFilesOf(entry) : [];
    const changes = new FileWatcher(() => [
      ...(entry ? [entry, ...packageFiles] : []),
      ...(this.#running?.version.files ?? []),
      ...(this.#newest?.files ?? []),
    ]);
    while (!signal.aborted) {
      const outdated = new AbortScope(signal);
      this.#enqueue(() => this.#tryNewest(outdated));
      const changed = await changes.next(signal);
      outdated.abort();
      if (changed[0]) this.#options.log.info(`${relative('.', changed[0])} changed`);
      // The spare process has already imported the old packages.
      if (changed.some((path) => packageFiles.includes(path))) {
        this.#enqueue(() => this.#dropSpare());
      }
    }
    await this.#steps;
    await Promise.all([this.#stopRunning(), this.#dropSpare()]);
    if (this.#failure) throw this.#failure;
  }

  #enqueue(step: () => Promise<void>): void {
    this.#steps = this.#steps.then(step);
  }

  async #tryNewest(outdated: AbortScope): Promise<void> {
    if (outdated.aborted) return;
    const { settings, env, log, signal } = this.#options;
    const version =
      this.#spare?.hasEnded === false ? this.#spare : new OperatorProcess(settings, env);
    this.#newest = version;
    this.#spare = this.#entry ? new OperatorProcess(settings, env) : undefined;
    const notice = setTimeout(() => log.warn(`${settings.what} is still loading`), slowLoadMs);
    try {
      const description = await abortable(version.load(), outdated);
      await this.#admit(version, description);
      await this.#stopRunning();
      signal.throwIfAborted();
      this.#start(version, description);
    } catch (error) {
      await version.kill();
      if (!outdated.aborted) await this.#report(messageOf(error));
    } finally {
      clearTimeout(notice);
    }
  }

  /** After a failure part of the way, the cluster is put back as the running version needs it. */
  async #admit(version: OperatorProcess, description: OperatorDescription): Promise<void> {
    try {
      await this.#options.admit(description);
      if (version.hasEnded) throw new KubeloopError(await version.ended);
    } catch (error) {
      // If restoring fails too, the first error is the one that is reported.
      if (this.#running) await this.#options.admit(this.#running.description).catch(() => {});
      throw error;
    }
  }

  #start(version: OperatorProcess, description: OperatorDescription): void {
    this.#running = { version, description };
    void version.ended.then((reason) => this.#enqueue(() => this.#onExit(version, reason)));
    version.run(() => {
      if (this.#running?.version === version) this.#options.onRunning(description);
    });
  }

  async #onExit(version: OperatorProcess, reason: string): Promise<void> {
    if (this.#running?.version !== version) return;
    this.#running = undefined;
    await this.#report(reason);
  }

  async #report(failure: string): Promise<void> {
    if (!this.#entry) {
      // A bundled controller has no file that the user could fix.
      this.#failure = new KubeloopError(failure);
      return this.#lifetime.abort();
    }
    const { log } = this.#options;
    const isRunning = this.#running?.version.hasEnded === false;
    log.error(failure);
    if (!isRunning) await this.#options.onIdle();
    log.info(`${isRunning ? 'the last good version runs on' : 'nothing runs'}; waiting for a save`);
  }

  async #stopRunning(): Promise<void> {
    const version = this.#running?.version;
    this.#running = undefined;
    await version?.stop();
  }

  async #dropSpare(): Promise<void> {
    await this.#spare?.kill();
    this.#spare = undefined;
  }
}
