import type { PodSpec, SecurityContext } from '../../../api/core/v1.js';

/**
 * A Pod with no token and no way to gain rights. It passes the `restricted` Pod Security level with
 * a user other than root, and `baseline` otherwise.
 */
export function confinement(user: number | undefined): {
  container: SecurityContext;
  pod: Partial<PodSpec>;
} {
  const identity = user === undefined ? {} : { runAsUser: user, runAsGroup: user };
  return {
    container: {
      allowPrivilegeEscalation: false,
      ...(user ? { capabilities: { drop: ['ALL'] } } : {}),
    },
    pod: {
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      securityContext: {
        ...identity,
        ...(user ? { runAsNonRoot: true, fsGroup: user } : {}),
        seccompProfile: { type: 'RuntimeDefault' },
      },
    },
  };
}
