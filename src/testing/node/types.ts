import type { Pod } from '../../api/core/v1.js';
import type { ExecResult } from '../../client/pod-types.js';

/**
 * What becomes of a Pod. `ready` is Ready, or Succeeded for a Pod that is not restarted, such as a
 * Job's. `running` has started and is neither. `pending` has not started. `failed` is in
 * CrashLoopBackOff, or Failed for a Pod that is not restarted.
 */
export type PodOutcome = 'ready' | 'running' | 'pending' | 'failed';

/** A call that an API server has passed on to the stand-in kubelet. */
export interface StandInCall {
  readonly pod: Pod;
  /** A member's name, or `HUB`. */
  readonly cluster: string;
  /** Aborts when the caller leaves, or the Pod stops running. */
  readonly signal: AbortSignal;
}

export interface StandInExec extends StandInCall {
  readonly container: string;
  readonly command: readonly string[];
  readonly stdin: AsyncIterable<Uint8Array>;
  /** Sends output before the command's end. */
  write(this: void, stream: 'stdout' | 'stderr', data: string | Uint8Array): Promise<void>;
}

/** What the stand-in kubelet answers for a Pod's containers. */
export interface PodAnswers {
  /** Plays a command. A throw is a command that could not start, as all are by default. */
  exec?(
    this: void,
    call: StandInExec,
  ): Partial<ExecResult> | void | Promise<Partial<ExecResult> | void>;
  /** The log so far, or its text as it comes. Default: empty. */
  logs?(
    this: void,
    call: StandInCall & { readonly container: string; readonly previous: boolean },
  ): string | AsyncIterable<string>;
  /** The port of 127.0.0.1 that plays this port of the Pod. Default: the connection is refused. */
  portForward?(this: void, call: StandInCall & { readonly port: number }): number | undefined;
}
