import { stringifyJson, type Resource, type UnknownObject } from '../../../index.js';
import type { StatusRule } from '../../../status.js';
import { PolicyBinding } from '../api/binding.js';
import { isNamespaceKind, isSameKind, typeNameOf, type FederatedObject } from '../api/federated.js';
import type { Settings } from '../rules/config.js';
import { defaultMaxRemovals } from '../rules/removal.js';
import type { Setup } from '../rules/setup.js';
import type { FederatedType } from '../rules/type-config.js';

/** Everything that the controller of one kind of template is made from. */
export interface BindingSetup extends Setup {
  /** The federated kind of the same target, if that type is enabled. */
  readonly federatedKind: Resource<FederatedObject> | undefined;
  /** The kind of FederatedNamespace, also for a cluster-scoped target. */
  readonly namespacesKind: Resource<FederatedObject> | undefined;
  /** The JSON pointer of the replicas. Absent for a kind that has none. */
  readonly replicasPath: string | undefined;
  /** The UID of the target's CRD in the hub, if it has one. */
  readonly crdUid: string | undefined;
  /** Whether the members' status is summed onto the template. */
  readonly aggregatesStatus: boolean;
  /** Why every namespaced policy is refused, while that is so. */
  readonly guardRefusal: string | undefined;
}

export interface BindingInputs {
  readonly namespace: string;
  readonly settings: Settings;
  readonly types: readonly FederatedType[];
  readonly replicasPath: string | undefined;
  readonly crdUid: string | undefined;
  readonly guardRefusal?: string;
  readonly maxRemovals?: number;
  readonly pulls?: boolean;
  readonly aggregateStatus?: boolean;
  readonly rules?: readonly StatusRule[];
}

/** The engine takes a binding for the federated object, and so its kind for the federated kind. */
export function bindingSetupOf(
  served: Resource<UnknownObject>,
  inputs: BindingInputs,
): BindingSetup {
  const { namespace, settings, types, replicasPath } = inputs;
  const enabled = types.find(({ target }) => isSameKind(target, served));
  const limits = types.find(({ target }) => isNamespaceKind(target));
  const parts = {
    type: {
      name: typeNameOf(served),
      target: served,
      federated: PolicyBinding as Resource as Resource<FederatedObject>,
      statusKind: undefined,
      propagates: true,
      collectsStatus: false,
      retainFields: enabled?.retainFields ?? [],
      propagateAnnotations: undefined,
      followHost: undefined,
      overwrite: undefined,
    },
    settings,
    namespace,
    namespaces: undefined,
    limitKind: served.scope === 'Namespaced' ? limits?.federated : undefined,
    maxRemovals: inputs.maxRemovals ?? defaultMaxRemovals,
    syncs: true,
    hasPolicies: true,
    pulls: inputs.pulls,
    schedules: false,
    collects: undefined,
    federatedKind: enabled?.propagates ? enabled.federated : undefined,
    namespacesKind: limits?.federated,
    replicasPath,
    crdUid: inputs.crdUid,
    guardRefusal: inputs.guardRefusal,
    aggregatesStatus: inputs.aggregateStatus ?? false,
  };
  return { ...parts, statusRules: inputs.rules, revision: stringifyJson(parts) };
}

/** The setup for one object: without `overwrite`, a member's own object is left alone. */
export function withAdoption<S extends Setup>(setup: S, overwrite: boolean | undefined): S {
  return overwrite ? setup : { ...setup, settings: { ...setup.settings, adopts: false } };
}
