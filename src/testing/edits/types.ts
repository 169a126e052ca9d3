import type { Resource } from '../../objects/resource.js';
import type { Draft, KubernetesObject } from '../../objects/types.js';
import type { TestCluster } from '../cluster.js';
import type { ConvergenceOptions } from '../convergence/types.js';

type Shared =
  | 'operator'
  | 'setup'
  | 'members'
  | 'standIns'
  | 'outside'
  | 'observe'
  | 'crds'
  | 'startCluster'
  | 'exempt'
  | 'normalize'
  | 'seed'
  | 'timeout'
  | 'printLogs'
  | 'flags'
  | 'signal';

export interface EditsOptions<
  T extends KubernetesObject = KubernetesObject,
  Outside = undefined,
  Hub extends TestCluster = TestCluster,
> extends Pick<ConvergenceOptions<Outside, Hub>, Shared> {
  /** The kind to edit. The edits come from the schema of its `spec`. */
  readonly kind: Resource<T>;
  /** An object that the operator can reconcile. Every sequence starts from it. */
  readonly sample: NoInfer<Draft<T>>;
  /**
   * Values to try in place of generated ones, by JSON pointer: `{'/spec/version': ['16', '17']}`.
   * `undefined` removes the field, and an empty list leaves it alone.
   */
  readonly values?: Readonly<Record<string, readonly unknown[]>>;
  /** With more edits than this, the seed chooses. Default 24. */
  readonly maxEdits?: number;
}

/** Each edit is given as text, such as `set /spec/replicas to 2`. */
export interface EditsReport {
  readonly seed: number;
  /** Edits that ended as creating the object afresh does. */
  readonly compared: readonly string[];
  /** Edits that the operator failed at, as it does afresh or with a `TerminalError`. Undoing them recovered. */
  readonly undone: readonly string[];
  /** Edits that the server or a webhook refused. */
  readonly refused: readonly string[];
  /** How many more edits there are than `maxEdits`. */
  readonly untried: number;
  /** Fields for which no other valid value was found. Give them `values`. */
  readonly unedited: readonly string[];
}
