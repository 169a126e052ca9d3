import type { GroupKind } from '../../../index.js';

export function groupKindOf(type: {
  readonly apiVersion: string;
  readonly kind: string;
}): GroupKind {
  const [group = '', version] = type.apiVersion.split('/');
  return { group: version === undefined ? '' : group, kind: type.kind };
}

/** `group/Kind`, such as `apps/Deployment` or `/ConfigMap`. */
export function kindKeyOf({ group, kind }: GroupKind): string {
  return `${group}/${kind}`;
}

export function isSecretKind({ group, kind }: GroupKind): boolean {
  return !group && kind === 'Secret';
}

/** Groups of CRDs under `k8s.io`, such as the Gateway API's, have more than one label before it. */
export function isCustomKind({ group }: GroupKind): boolean {
  return (
    group.includes('.') && !/^([^.]+|rbac\.authorization|\w+\.apiserver)\.k8s\.io$/.test(group)
  );
}
