import { defineOperator, KubeloopError, type Operator } from '../../../index.js';
import { definePopulatorRegistration } from '../registration.js';
import { downloadPopulator, type PopulatorOperatorOptions } from './download.js';
import { HttpSource, OciSource, PodSource, S3Source } from './kinds.js';
import { podSourcePopulator } from './pod-source.js';
import { progressController } from './progress.js';
import { sourceStatusController } from './status.js';

/**
 * The populators of HttpSource, S3Source, OciSource and PodSource.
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
        (spec) => ({
          protocol: 'http',
          flags: fileFlags(spec),
          env: { KUBELOOP_POPULATE_URL: spec.url },
        }),
        options,
      ),
      downloadPopulator(
        S3Source,
        ({ endpoint, region, bucket, addressing, key, prefix, ...spec }) => ({
          protocol: 's3',
          flags: { ...fileFlags(spec), endpoint, region, bucket, addressing, key, prefix },
        }),
        options,
      ),
      downloadPopulator(
        OciSource,
        ({ image, platform, plainHttp }) => ({
          protocol: 'oci',
          flags: { image, platform, 'plain-http': plainHttp || undefined },
        }),
        options,
      ),
      podSourcePopulator(options),
      progressController([HttpSource, S3Source, OciSource], options.namespace),
      ...[HttpSource, S3Source, OciSource, PodSource].map(definePopulatorRegistration),
      ...[HttpSource, S3Source, OciSource, PodSource].map(sourceStatusController),
    ],
  });
}

function fileFlags({ sha256, format, fileName }: Omit<HttpSource['spec'], 'url'>) {
  return { sha256, format, 'file-name': fileName };
}
