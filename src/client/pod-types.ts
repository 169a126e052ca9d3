import type { ObjectRef } from '../objects/types.js';
import { KubeloopError } from '../support/errors.js';

export interface ExecOptions {
  /** Needed if the Pod has several. */
  readonly container?: string;
  /** The command's input, which ends when this does. */
  readonly stdin?: string | Uint8Array | AsyncIterable<string | Uint8Array>;
  /** False resolves for any exit code. Default true: any but 0 throws an `ExecError`. */
  readonly check?: boolean;
  /** Takes standard output as it comes, so that none is collected. A promise holds back the next chunk. */
  onStdout?(this: void, chunk: Uint8Array): unknown;
  /** The same for standard error. */
  onStderr?(this: void, chunk: Uint8Array): unknown;
  /** The most output to collect. More throws. Default 16 MiB. */
  readonly maxBytes?: number;
  readonly signal?: AbortSignal;
}

export interface ExecResult {
  readonly stdout: string;
  readonly stderr: string;
  readonly exitCode: number;
}

/** A command ended with a code other than 0. Its output is not in the message, since it may hold secrets. */
export class ExecError extends KubeloopError {
  override name = 'ExecError';
  readonly #result: ExecResult;

  constructor(message: string, result: ExecResult) {
    super(message);
    this.#result = result;
  }

  /** A getter, so that printing the error does not print the output. */
  get result(): ExecResult {
    return this.#result;
  }
}

export interface LogOptions {
  /** Needed if the Pod has several. */
  readonly container?: string;
  /** The log of the container's run before its last restart. */
  readonly previous?: boolean;
  readonly tailLines?: number;
  readonly sinceSeconds?: number;
  /** A time in RFC 3339 form. */
  readonly sinceTime?: string;
  /** Starts each line with its time. */
  readonly timestamps?: boolean;
  /** The server cuts the log off after this many bytes. */
  readonly limitBytes?: number;
  /** The longest log, or when following the longest line. More throws. Default 16 MiB. */
  readonly maxBytes?: number;
  readonly signal?: AbortSignal;
}

/** A port on loopback that leads to a port of a Pod. */
export interface PortForward {
  readonly host: string;
  readonly port: number;
  /** Stops listening, and ends the open connections. */
  close(this: void): void;
}

export interface EvictOptions {
  readonly dryRun?: boolean;
  readonly gracePeriodSeconds?: number;
  readonly signal?: AbortSignal;
}

/** Calls to Pods. On `ctx` they end with the run, and each needs its subresource in `uses`. */
export interface PodCalls {
  /**
   * Runs a command in a container, with no shell, and waits for its end. Subresource `exec`.
   *
   * @example
   * ```ts
   * import { defineController } from 'kubeloop';
   * import { StatefulSet } from 'kubeloop/api/apps/v1';
   * import { Pod } from 'kubeloop/api/core/v1';
   *
   * defineController({
   *   name: 'version',
   *   for: StatefulSet,
   *   uses: [{ kind: Pod, readOnly: true, subresources: ['exec'] }],
   *   async reconcile({ metadata: { name } }, ctx) {
   *     const { stdout } = await ctx.exec(`${name}-0`, ['psql', '-At'], { stdin: 'select version()' });
   *     ctx.log.info(stdout);
   *   },
   * });
   * ```
   */
  exec(
    this: void,
    pod: ObjectRef,
    command: readonly string[],
    options?: ExecOptions,
  ): Promise<ExecResult>;
  /**
   * With `follow`, a container's log line by line, until the container ends. Subresource `log`.
   *
   * @example
   * ```ts
   * import { createClient } from 'kubeloop';
   *
   * for await (const line of createClient().logs('db-0', { follow: true })) {
   *   if (line.includes('ready to accept connections')) break;
   * }
   * ```
   */
  logs(
    this: void,
    pod: ObjectRef,
    options: LogOptions & { readonly follow: true },
  ): AsyncIterable<string>;
  /** A container's log so far. */
  logs(
    this: void,
    pod: ObjectRef,
    options?: LogOptions & { readonly follow?: false },
  ): Promise<string>;
  /**
   * Listens on a free port of loopback, and carries each connection to the Pod's port. Subresource
   * `portforward`.
   *
   * @example
   * ```ts
   * import { createClient } from 'kubeloop';
   *
   * const { host, port, close } = await createClient().portForward('web-0', 8080);
   * try {
   *   console.log(await (await fetch(`http://${host}:${port}/healthz`)).text());
   * } finally {
   *   close();
   * }
   * ```
   */
  portForward(
    this: void,
    pod: ObjectRef,
    port: number,
    options?: { readonly signal?: AbortSignal },
  ): Promise<PortForward>;
  /**
   * Deletes a Pod if its disruption budget allows, and otherwise throws an error for which
   * `isTooManyRequests` is true. Resolves to false if there was no such Pod. Subresource `eviction`.
   *
   * @example
   * ```ts
   * import { createClient, isTooManyRequests } from 'kubeloop';
   *
   * try {
   *   await createClient().evict('db-2');
   * } catch (error) {
   *   if (!isTooManyRequests(error)) throw error;
   *   console.log('the budget allows no disruption now');
   * }
   * ```
   */
  evict(this: void, pod: ObjectRef, options?: EvictOptions): Promise<boolean>;
}
