import { logicalClusterOf } from '../../cache/wildcard.js';
import type { Condition } from '../../objects/conditions.js';
import { defineResource } from '../../objects/resource.js';
import type { KubernetesObject, PolicyRule, StringMap } from '../../objects/types.js';

const external = { version: 'v1alpha1', scope: 'Cluster', external: true } as const;

/** The one object, named `cluster`, that describes the workspace which holds it. */
export interface LogicalCluster extends KubernetesObject {
  readonly spec?: {
    readonly initializers?: readonly string[];
    readonly terminators?: readonly string[];
    readonly directlyDeletable?: boolean;
    /** The Workspace in the parent. */
    readonly owner?: {
      readonly apiVersion: string;
      readonly resource: string;
      readonly cluster: string;
      readonly namespace?: string;
      readonly name: string;
      readonly uid: string;
    };
    readonly createdBy?: {
      readonly username?: string;
      readonly uid?: string;
      readonly groups?: readonly string[];
    };
  };
  readonly status?: {
    readonly phase?: string;
    readonly URL?: string;
    /** Those that have not finished. */
    readonly initializers?: readonly string[];
    readonly terminators?: readonly string[];
    readonly conditions?: readonly Condition[];
  };
}

export const LogicalCluster = defineResource<LogicalCluster>({
  ...external,
  group: 'core.kcp.io',
  kind: 'LogicalCluster',
  plural: 'logicalclusters',
});

export interface WorkspaceType extends KubernetesObject {
  readonly spec?: {
    readonly initializer?: boolean;
    readonly terminator?: boolean;
    readonly initializerPermissions?: readonly PolicyRule[];
    readonly extend?: {
      readonly with?: readonly { readonly path?: string; readonly name: string }[];
    };
    readonly defaultAPIBindings?: readonly { readonly path?: string; readonly export: string }[];
    readonly additionalWorkspaceLabels?: StringMap;
  };
  readonly status?: {
    readonly virtualWorkspaces?: readonly { readonly url: string; readonly type?: string }[];
    readonly conditions?: readonly Condition[];
  };
}

export const WorkspaceType = defineResource<WorkspaceType>({
  ...external,
  group: 'tenancy.kcp.io',
  kind: 'WorkspaceType',
  plural: 'workspacetypes',
});

export interface APIExportEndpointSlice extends KubernetesObject {
  readonly status?: { readonly endpoints?: readonly { readonly url: string }[] };
}

export const APIExportEndpointSlice = defineResource<APIExportEndpointSlice>({
  ...external,
  group: 'apis.kcp.io',
  kind: 'APIExportEndpointSlice',
  plural: 'apiexportendpointslices',
});

export const APIBinding = defineResource<KubernetesObject>({
  ...external,
  group: 'apis.kcp.io',
  kind: 'APIBinding',
  plural: 'apibindings',
});

/**
 * The name under which workspaces wait for this type's initializer, such as `root:tenant`.
 *
 * @example
 * ```ts
 * import { createClient } from 'kubeloop';
 * import { initializerOf, WorkspaceType } from 'kubeloop/clusters';
 *
 * const type = await createClient().get(WorkspaceType, 'tenant');
 * if (type) console.log(initializerOf(type));
 * ```
 */
export function initializerOf(type: WorkspaceType): string {
  return `${logicalClusterOf(type)}:${type.metadata.name}`;
}
