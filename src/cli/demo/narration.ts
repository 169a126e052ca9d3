// What the demo says before and after its story.
import { shellLine } from '../shell.js';
import type { Stage } from './stage.js';
import { tenant } from './story.js';

export function describeStage({ clusters }: Stage): string[] {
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

/** Commands to try while the clusters are kept. */
export function describeAccess({ clusters }: Stage, inspectorUrl: string): string[] {
  const kubectl = (name: keyof typeof clusters, kinds: string): string => {
    const { kubectl: program = 'kubectl', kubeconfig } = clusters[name];
    const words = [program, '--kubeconfig', kubeconfig, '-n', tenant, 'get', kinds];
    return `  ${name.padEnd(9)}  ${shellLine(...words)}`;
  };
  return [
    kubectl('hub', 'resourcegroups,federateddeployments,pvc,pods'),
    kubectl('east', 'deployments'),
    kubectl('west', 'deployments'),
    `  inspector  ${inspectorUrl}`,
    `  explain    npx kubeloop explain FederatedDeployment/web -n ${tenant} --address ${new URL(inspectorUrl).host}`,
  ];
}
