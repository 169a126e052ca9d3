// What the demo says before and after its scenario.
import { shellLine } from '../shell.js';
import type { ClusterName, DemoFleet } from './demo-fleet.js';
import { mainScript } from './stand-ins.js';
import { tenant } from './scenario.js';

export function describeFleet({ clusters }: DemoFleet): string[] {
  const { inMemory, hasControllerManager } = clusters.hub;
  const programs = hasControllerManager ? '; the hub has kube-controller-manager too' : '';
  const binder = hasControllerManager ? '' : ', the volume binder';
  return [
    inMemory
      ? 'All three are in-memory API servers.'
      : `All three are real: etcd and kube-apiserver${programs}.`,
    `There are no nodes. Stand-ins play the kubelet, the scheduler, the provisioner${binder},`,
    'and the controller that makes Deployments available. No image is pulled or run.',
  ];
}

/** Commands to try while the clusters are kept. They work from any folder. */
export function describeAccess({ clusters, inspectorUrl }: DemoFleet): string[] {
  const kubectl = (name: ClusterName, kinds: string): string => {
    const { kubectl: program = 'kubectl', kubeconfig } = clusters[name];
    return shellLine(program, '--kubeconfig', kubeconfig, '-n', tenant, 'get', kinds);
  };
  const question = [
    'FederatedDeployment/web',
    '-n',
    tenant,
    '--address',
    new URL(inspectorUrl).host,
  ];
  return Object.entries({
    hub: kubectl('hub', 'resourcegroups,federateddeployments,policybindings,pvc,pods'),
    east: kubectl('east', 'deployments'),
    west: kubectl('west', 'deployments'),
    inspector: inspectorUrl,
    explain: shellLine('node', mainScript, 'explain', ...question),
  }).map(([label, line]) => `   ${label.padEnd('inspector'.length)}  ${line}`);
}
