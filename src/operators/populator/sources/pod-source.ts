import type { Controller } from '../../../index.js';
import { definePopulator } from '../engine/define.js';
import type { PopulatorOptions } from '../engine/options.js';
import { confinement } from './confinement.js';
import { PodSource } from './kinds.js';

/**
 * The Pod is created with the operator's rights, so it takes from the source only what anyone's Pod
 * may have. It stays in the claim's namespace, and so does the source: one from elsewhere would let
 * its author read this namespace's Secrets.
 */
export function podSourcePopulator(
  options: Pick<PopulatorOptions<PodSource>, 'retry' | 'keepFailedPods'>,
): Controller {
  return definePopulator({
    retry: options.retry,
    keepFailedPods: options.keepFailedPods,
    source: PodSource,
    pod({ source: { spec } }) {
      const { image, command, args, env, resources, imagePullSecrets } = spec;
      const { container, pod } = confinement(spec.runAsUser);
      return {
        image,
        command,
        args,
        env,
        resources,
        // The server's default. A fixed policy could reuse an image that others had pulled.
        imagePullPolicy: undefined,
        securityContext: container,
        pod: { spec: { ...pod, imagePullSecrets } },
      };
    },
  });
}
