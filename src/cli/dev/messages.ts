// What the command and the process that runs the user's code tell each other.
import type { RunOptions } from '../../runtime/options.js';
import type { LoggerOptions } from '../../support/log.js';
import type { Wiring } from '../../testing/webhooks.js';

/** The same for every version of the code. Plain data. */
export interface Settings {
  /** A module's path, or the name of a bundled controller. */
  readonly what: string;
  /** The operator's own flags. */
  readonly args: readonly string[];
  /** Where the API server calls the webhooks. */
  readonly target: { readonly url: string; readonly caBundle: string };
  readonly options: Pick<RunOptions, 'connection' | 'webhooks' | 'inspect' | 'gracePeriod'>;
  readonly logLevel: LoggerOptions['level'];
}

/** What one version of the code asks of the cluster. */
export interface OperatorDescription {
  readonly name: string;
  /** The kind of its first controller, in lower case. */
  readonly kind?: string;
  readonly wiring: Wiring;
}

export type ParentMessage =
  | { readonly type: 'prepare'; readonly settings: Settings }
  | { readonly type: 'load' | 'run' | 'stop' };

export type ChildMessage =
  | { readonly type: 'imported' | 'missing'; readonly paths: readonly string[] }
  | { readonly type: 'loaded'; readonly description: OperatorDescription }
  | { readonly type: 'running' }
  | { readonly type: 'failed'; readonly message: string };

/**
 * The child's file descriptor of a pipe to the command. module-hooks.ts reports imports on it, and
 * ends the child when it closes.
 */
export const parentPipeFd = 4;
