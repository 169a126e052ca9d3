import { KubeloopError, stringifyJson, type Resource } from '../../../index.js';
import type { StatusRule } from '../../../status.js';
import type { FederatedTypeConfig } from '../api/core.js';
import { isNamespaceKind, type FederatedObject } from '../api/federated.js';
import { namespacesTypeName, systemNamespaces } from '../api/names.js';
import type { Settings } from './config.js';
import { byText } from './json.js';
import { defaultMaxRemovals } from './removal.js';
import { typeOf, type FederatedType } from './type-config.js';

/** Everything that one type's controllers are made from. */
export interface Setup {
  readonly type: FederatedType;
  readonly settings: Settings;
  /** The system namespace. */
  readonly namespace: string;
  /** The namespaces to watch, in the host and the members. Absent: all. */
  readonly namespaces: readonly string[] | undefined;
  /** The kind of FederatedNamespace, for a namespaced target. */
  readonly limitKind: Resource<FederatedObject> | undefined;
  /** The most copies that one change of placement or labels removes without a confirmation. */
  readonly maxRemovals: number;
  readonly syncs: boolean;
  /** Whether any member is pulled. Until then the hub need not have the CRD of Works. */
  readonly pulls?: boolean;
  /** Whether policies run too, so that a Namespace may hold their copies. */
  readonly hasPolicies?: boolean;
  readonly schedules: boolean;
  /** Where the members' status goes: into `remoteStatus`, or into an object of its own. */
  readonly collects: 'raw' | 'object' | undefined;
  readonly statusRules: readonly StatusRule[] | undefined;
  /** Changes when the controllers must be restarted. */
  readonly revision: string;
}

interface SetupInputs {
  readonly namespace: string;
  readonly settings: Settings;
  readonly maxRemovals?: number;
  readonly pulls?: boolean;
  readonly hasPolicies?: boolean;
  readonly statusRules?: readonly StatusRule[];
  /** The type config named `namespaces`. */
  readonly namespaces: FederatedTypeConfig | undefined;
  /** The type configs whose federated kind has the same name. Within a group, only the oldest runs. */
  readonly sameKindConfigs: readonly FederatedTypeConfig[];
}

/** Throws an error that says why, if the type cannot run. */
export function setupOf(config: FederatedTypeConfig, inputs: SetupInputs): Setup {
  const { namespace, settings } = inputs;
  const type = typeOf(config);
  const refuse = (cause: string): never => {
    throw new KubeloopError(`FederatedTypeConfig ${type.name} does not run: ${cause}`);
  };
  const [first] = inputs.sameKindConfigs
    .filter(({ spec }) => spec.federatedType.group === type.federated.group)
    .map(({ metadata }) => metadata)
    .sort((a, b) => byText(a.creationTimestamp, b.creationTimestamp));
  if (first && first.name !== type.name)
    refuse(`${first.name} has the federated kind ${type.federated.kind}; choose another`);

  const isNamespaced = type.target.scope === 'Namespaced';
  const noNamespaces = `it needs the FederatedTypeConfig "${namespacesTypeName}"; run: kubeloop fed enable namespaces`;
  const runs = settings.pushes && (isNamespaced || !settings.isLimited);
  const syncs = runs && type.propagates;
  const hasStatusObject = runs && type.name === 'services' && type.statusKind !== undefined;
  const [way, isPossible] = settings.collectsRawStatus
    ? (['raw', syncs] as const)
    : (['object', hasStatusObject] as const);
  const parts = {
    type,
    settings,
    namespace,
    namespaces: settings.isLimited ? [namespace] : undefined,
    limitKind: isNamespaced
      ? typeOf(inputs.namespaces ?? refuse(noNamespaces)).federated
      : undefined,
    maxRemovals: inputs.maxRemovals ?? defaultMaxRemovals,
    syncs,
    hasPolicies: inputs.hasPolicies,
    pulls: inputs.pulls,
    schedules: settings.schedules && type.propagates,
    collects: type.collectsStatus && isPossible ? way : undefined,
  };
  return { ...parts, statusRules: inputs.statusRules, revision: stringifyJson(parts) };
}

/**
 * False only for a FederatedNamespace that is not named like its namespace, or is in a system
 * namespace.
 */
export function isPropagated(
  { type, namespace }: Pick<Setup, 'type' | 'namespace'>,
  key: { readonly namespace?: string; readonly name?: string },
): boolean {
  if (!isNamespaceKind(type.target)) return true;
  return key.name === key.namespace && !systemNamespaces(namespace).includes(key.name ?? '');
}
