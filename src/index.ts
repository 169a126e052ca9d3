export { createClient, type ClientOptions } from './client/client.js';
export type { Connection } from './client/connection.js';
export {
  ApiError,
  isAlreadyExists,
  isConflict,
  isExpired,
  isForbidden,
  isInvalid,
  isNotFound,
  isNotInstalled,
  isTooLarge,
  isTooManyRequests,
  isUnauthorized,
  isUnreachable,
} from './client/errors.js';
export type { Client, ClosableClient, DiscoveredResource, WatchEvent } from './client/types.js';
export type {
  ClusterContext,
  ClusterInfo,
  ClusterState,
  BaseContext,
  Context,
} from './controller/context.js';
export { defineController } from './controller/define.js';
export type { Controller, Key, Trigger } from './controller/definition.js';
export { StillSyncingError, TerminalError } from './controller/errors.js';
export type { Condition } from './objects/conditions.js';
export { parseJson, stringifyJson } from './objects/json.js';
export {
  addQuantities,
  compareQuantities,
  formatQuantity,
  isQuantity,
  parseQuantity,
  subtractQuantities,
  type Quantity,
} from './objects/quantity.js';
export { defineResource, type ObjectOf, type Resource } from './objects/resource.js';
export { matchesLabels, type Labels, type LabelSelector } from './objects/selectors.js';
export {
  thaw,
  type Draft,
  type GroupKind,
  type KubernetesObject,
  type Mutable,
  type NamespacedMeta,
  type ObjectKey,
  type ObjectMeta,
  type ObjectRef,
  type PolicyRule,
  type StoredMeta,
  type UnknownObject,
} from './objects/types.js';
export { defineOperator, type Operator } from './runtime/operator.js';
export type { RunOptions } from './runtime/options.js';
export { run } from './runtime/run.js';
export { parseDuration } from './support/duration.js';
export { KubeloopError } from './support/errors.js';
export { createLogger, type Logger } from './support/log.js';
