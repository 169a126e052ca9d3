import { defineOperator, KubeloopError, type Operator } from '../../../index.js';
import { definePopulatorRegistration } from '../registration.js';
import { downloadPopulator, type PopulatorOperatorOptions } from './download.js';
import { HttpSource, PodSource, S3Source } from './kinds.js';
import { podSourcePopulator } from './pod-source.js';
import { sourceStatusController } from './status.js';

/**
 * The populators of HttpSource, S3Source and PodSource.
 *
 * @example
 * ```ts
 * import { run } from 'kubeloop';
 * import { populatorOperator } from 'kubeloop/populator';
 *
 * const image = 'registry.example.com/kubeloop:1';
 * await run(populatorOperator({ image, namespace: 'populator-system' }));
 * ```
 */
export function populatorOperator(options: PopulatorOperatorOptions): Operator {
  if (!options?.image) {
    throw new KubeloopError('populatorOperator needs an image that runs the kubeloop command');
  }
  return defineOperator({
    name: 'populator',
    controllers: [
      downloadPopulator(
        HttpSource,
        // Not an argument, since the query of a signed URL is a credential.
        ({ url }) => ({ protocol: 'http', env: { KUBELOOP_POPULATE_URL: url } }),
        options,
      ),
      downloadPopulator(
        S3Source,
        ({ endpoint, region, bucket, key, prefix }) => ({
          protocol: 's3',
          flags: { endpoint, region, bucket, key, prefix },
        }),
        options,
      ),
      podSourcePopulator(options),
      ...[HttpSource, S3Source, PodSource].map(definePopulatorRegistration),
      ...[HttpSource, S3Source, PodSource].map(sourceStatusController),
    ],
  });
}
