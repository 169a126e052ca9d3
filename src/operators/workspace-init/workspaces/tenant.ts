import type { Tenant } from '../engine/plan.js';

/** `name` is the workspace's logical cluster, and `path` is such as `root:acme`. */
export function workspaceTenant(name: string, path: string): Tenant {
  return {
    label: `workspace ${path}`,
    uid: name,
    context: { ClusterName: name, ClusterPath: path },
  };
}
