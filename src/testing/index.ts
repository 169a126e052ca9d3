export type { ClusterAccess, TestCluster, TestClusterOptions } from './cluster.js';
export { ControlPlaneUnavailableError } from './control-plane/errors.js';
export { startCluster, type RealCluster, type RealClusterOptions } from './control-plane/start.js';
export { wireWebhooks, type WiringOptions } from './webhooks.js';
export type { ServiceAccountOptions, UserOptions } from './control-plane/users.js';
export { installCrds, type CrdSource } from './install-crds.js';
export { startFakeCluster, type FakeCluster, type FakeClusterOptions } from './fake/start.js';
export type { FakeController } from './fake/controllers/index.js';
export type { FakeFeatureGates } from './fake/model/kind.js';
export { startFakeKcp } from './kcp/start.js';
export type {
  FakeKcp,
  FakeKcpOptions,
  FakeShard,
  FakeWorkspace,
  FakeWorkspaceOptions,
  KcpInterceptor,
  KcpRefusal,
  KcpRequest,
} from './kcp/types.js';
export { startOperator } from './operator/start.js';
export type {
  FailingKey,
  LogLine,
  OperatorSource,
  SettleOptions,
  TestMember,
  TestOperator,
  TestOperatorOptions,
  WaitOptions,
} from './operator/types.js';
export type { Fault, FaultOptions, Faults, WatchPattern } from './faults/faults.js';
export type {
  OperatorRequest,
  RequestMatch,
  RequestPattern,
  RequestVerb,
} from './faults/requests.js';
export { checkConvergence } from './convergence/check.js';
export { ConvergenceError } from './convergence/report.js';
export type {
  ConvergenceOptions,
  ConvergenceReport,
  ConvergenceRun,
  Exemption,
  World,
} from './convergence/types.js';
export { checkEdits } from './edits/check.js';
export type { EditsOptions, EditsReport } from './edits/types.js';
export type { StandInContainer, StandInImage } from './node/container.js';
export {
  storageStandIns,
  type StorageStandInOptions,
  type StorageStandIns,
} from './storage/stand-ins.js';
export type { PodAnswers, PodOutcome, StandInCall, StandInExec } from './node/types.js';
export {
  workloadStandIns,
  type WorkloadStandInOptions,
  type WorkloadStandIns,
} from './workloads/stand-ins.js';
