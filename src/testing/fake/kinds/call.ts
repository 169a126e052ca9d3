import type { Fields } from '../../../objects/json.js';
import type { FakeFeatureGates, Kind, RuleContext } from '../model/kind.js';
import type { Store } from '../model/store.js';
import type { Catalog } from './catalog.js';

/** The state of one in-memory cluster. */
export interface Cluster {
  readonly store: Store;
  readonly catalog: Catalog;
  /** Aborts when the cluster stops. */
  readonly signal: AbortSignal;
  gates: FakeFeatureGates;
  /** A proxy works out each apply and passes the result on as a POST or a PUT, as a kcp APIExport does. */
  readonly appliesInProxy?: boolean;
}

/** One request on a resource. A namespace, name or subresource that it does not have is `''`. */
export interface Call {
  readonly cluster: Cluster;
  readonly kind: Kind;
  readonly namespace: string;
  readonly name: string;
  readonly subresource: string;
  readonly manager: string;
  readonly dryRun?: boolean;
  readonly fieldValidation?: string;
  /** The request's options, as webhooks are told them. */
  readonly options?: Fields;
  /** Collects the warnings of the reply. */
  readonly warnings: string[];
}

export function contextOf({ cluster, subresource, warnings }: Call): RuleContext {
  return { gates: cluster.gates, store: cluster.store, subresource, warnings };
}

export function hasStatus(kind: Kind): boolean {
  return kind.subresources.some(({ name }) => name === 'status');
}
