export { createClient, type ClientOptions } from './client/client.js';
export type {
  Connection,
  CredentialSettings,
  ExecPlugin,
  Impersonation,
  TlsSettings,
} from './client/connection.js';
export {
  ApiError,
  isAlreadyExists,
  isConflict,
  isExpired,
  isForbidden,
  isInvalid,
  isNotFound,
  isNotInstalled,
  isTimedOut,
  isTooLarge,
  isTooManyRequests,
  isUnauthorized,
  isUnreachable,
  type StatusCause,
} from './client/errors.js';
export {
  ExecError,
  type EvictOptions,
  type ExecOptions,
  type ExecResult,
  type LogOptions,
  type PodCalls,
  type PortForward,
} from './client/pod-types.js';
export type { RateLimit, Timeouts } from './client/settings.js';
export type {
  CallOptions,
  Client,
  ClosableClient,
  DeleteOptions,
  DiscoveredResource,
  JsonPatchOperation,
  KindQuery,
  ListOptions,
  Page,
  Patch,
  PatchOptions,
  RequestOptions,
  SubresourceOptions,
  UpdateOptions,
  WatchEvent,
  WatchOptions,
  WriteOptions,
} from './client/types.js';
export type {
  ApplyAllOptions,
  ApplyOptions,
  CachedListOptions,
  ClusterContext,
  ClusterInfo,
  ClusterState,
  CreateOptions,
  EventOptions,
  ReadyOptions,
} from './definition/cluster-context.js';
export type { Declared } from './definition/declared-types.js';
export { defineController } from './definition/define-controller.js';
export {
  HUB,
  type ForEntry,
  type Key,
  type UseEntry,
  type WakeKey,
  type WatchEntry,
} from './definition/entries.js';
export { StillSyncingError, TemporaryError, TerminalError } from './definition/errors.js';
export type { FlagsSchema } from './definition/flags.js';
export { defineState, type State, type StateScope } from './definition/state.js';
export type {
  BaseContext,
  ClusterCallOptions,
  Context,
  Controller,
  StatusOptions,
  StatusUpdate,
  Trigger,
} from './definition/types.js';
export type { Condition } from './objects/conditions.js';
export { parseJson, stringifyJson } from './objects/json.js';
export { isPaused } from './objects/lifecycle.js';
export {
  addQuantities,
  compareQuantities,
  formatQuantity,
  isQuantity,
  parseQuantity,
  subtractQuantities,
  type Quantity,
} from './objects/quantity.js';
export {
  defineResource,
  type CustomObject,
  type ObjectOf,
  type PrinterColumn,
  type Resource,
  type ResourceScope,
  type Schema,
  type ValidationRule,
} from './objects/resource.js';
export type { FieldQuery } from './objects/field-selectors.js';
export { matchesLabels, type LabelQuery, type LabelSelector } from './objects/selectors.js';
export type { KindFields, KindName } from './objects/type-marks.js';
export {
  thaw,
  type DeepPartial,
  type Draft,
  type Embedded,
  type Frozen,
  type GroupKind,
  type KubernetesObject,
  type ManagedFieldsEntry,
  type Mutable,
  type NamespacedMeta,
  type ObjectKey,
  type ObjectMeta,
  type ObjectRef,
  type OwnerReference,
  type PolicyRule,
  type StoredMeta,
  type UnknownObject,
} from './objects/types.js';
export type { MemberSummary, MemberView } from './definition/member-view.js';
export { defineOperator, type Operator, type WebhookOptions } from './runtime/operator.js';
export type { RunOptions } from './runtime/options.js';
export { run } from './runtime/run.js';
export { parseDuration } from './support/duration.js';
export { KubeloopError } from './support/errors.js';
export {
  createLogger,
  type LogFields,
  type Logger,
  type LoggerOptions,
  type LogLevel,
} from './support/log.js';
export type { Counter, Gauge, Histogram, Metrics } from './support/metrics.js';
