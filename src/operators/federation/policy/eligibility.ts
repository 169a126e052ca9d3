import type { KubernetesObject } from '../../../index.js';
import { isManaged } from '../rules/adoption.js';
import { isDerived, isClusterCredential } from '../rules/federate.js';
import { at } from '../rules/json.js';
import { groupKindOf, kindKeyOf } from '../rules/kinds.js';

const fleetGroups = /(^|\.)(karmada|kubefed)\.io$|^kubeloop\.dev$/;
const reservedNamespaces = /^kube-|^karmada-(system$|cluster$|es-)/;
const localKinds = new Set(['/Event', '/Node', 'events.k8s.io/Event', 'coordination.k8s.io/Lease']);

/** Whether no object of a kind is ever propagated. */
export function isLocalKind(type: { readonly apiVersion: string; readonly kind: string }): boolean {
  const groupKind = groupKindOf(type);
  return fleetGroups.test(groupKind.group) || localKinds.has(kindKeyOf(groupKind));
}

export function isReservedNamespace(name: string, systemNamespace: string): boolean {
  return name === systemNamespace || reservedNamespaces.test(name);
}

/** Whether a policy may propagate an object. What belongs to the hub itself never leaves it. */
export function isTemplate(object: KubernetesObject, systemNamespace: string): boolean {
  const { name, namespace = '' } = object.metadata;
  if (isLocalKind(object) || isManaged(object) || isClusterCredential(object)) return false;
  if (isReservedNamespace(namespace, systemNamespace)) return false;
  switch (kindKeyOf(groupKindOf(object))) {
    case '/Namespace':
      return name !== 'default' && !isReservedNamespace(name, systemNamespace);
    case '/ServiceAccount':
      return name !== 'default';
    case '/Service':
    case '/Endpoints':
    case 'discovery.k8s.io/EndpointSlice':
      return namespace !== 'default' || name !== 'kubernetes';
    default:
      return true;
  }
}

/** Whether a program in the hub made the object, so that only a selector with its name takes it. */
export function needsName(object: KubernetesObject): boolean {
  const { name, labels } = object.metadata;
  if (isDerived(object) || labels?.['kubernetes.io/bootstrapping']) return true;
  switch (kindKeyOf(groupKindOf(object))) {
    case '/Endpoints':
      return labels?.['endpoints.kubernetes.io/managed-by'] !== undefined;
    case '/Secret':
      return at(object, 'type') === 'helm.sh/release.v1';
    case 'scheduling.k8s.io/PriorityClass':
      return name.startsWith('system-');
    case 'apiextensions.k8s.io/CustomResourceDefinition':
      return fleetGroups.test(name.slice(name.indexOf('.') + 1));
    default:
      return false;
  }
}
