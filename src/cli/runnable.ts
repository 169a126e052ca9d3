import type { Manifest } from '../objects/manifests.js';
import type { Operator } from '../runtime/operator.js';
import type { RunOptions } from '../runtime/options.js';
import type { Flags, FlagValues } from './go-flags.js';
import type { runFlags } from './run-flags.js';

/** What WHAT names: a user's module, or a bundled controller. */
export interface Runnable<F extends Flags = Flags> {
  /** Its own flags, and those of `kubeloop run` to which it gives other defaults or more spellings. */
  readonly flags: F;
  /** The operator for `crds` and `manifests`, made with no cluster at hand. */
  describe(options: { readonly namespace?: string }): Operator | Promise<Operator>;
  /** Throws wrong usage if it could not start with these flags. It needs no cluster. */
  check?(flags: FlagValues<F>): void;
  /** What `manifests` cannot derive from the operator. `namespace` is the one asked for, if any. */
  deployment?(flags: FlagValues<F>, namespace: string | undefined, image: string): Deployment;
  /** The operator to run, and how. `options` is what the common flags gave. */
  prepare(
    flags: FlagValues<F> & FlagValues<typeof runFlags>,
    options: RunOptions,
  ): Prepared | Promise<Prepared>;
}

export interface Deployment {
  readonly namespace?: string;
  /** In place of the described one, where the flags change it. */
  readonly operator?: Operator;
  /** More flags for the operator. */
  readonly args?: readonly string[];
  /** More objects to install. */
  readonly objects?: readonly Manifest[];
  /**
   * The kinds among those that the operator can create itself, and the flags that have it do so. A
   * chart leaves them out, since Helm does not wait until the CRDs in its templates are served.
   */
  readonly selfCreated?: {
    readonly kinds: readonly string[];
    readonly args: readonly string[];
    /** Why the given flags rule that out, if they do. */
    readonly refusal?: string;
  };
}

export interface Prepared {
  readonly operator: Operator;
  readonly options: RunOptions;
}
