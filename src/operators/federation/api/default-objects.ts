import type { Manifest } from '../../../yaml.js';
import { KubeFedConfig, type FederatedTypeConfig } from './core.js';
import { defaultTypes } from './default-types.js';
import { typeConfigOf } from './federated.js';
import { configName, defaultNamespace } from './names.js';

/**
 * The FederatedTypeConfigs that an installation starts with.
 *
 * @example
 * ```ts
 * import { defaultTypeConfigs } from 'kubeloop/federation';
 * import { stringifyYaml } from 'kubeloop/yaml';
 *
 * console.log(stringifyYaml(defaultTypeConfigs('fleet-system')));
 * ```
 */
export function defaultTypeConfigs(
  namespace = defaultNamespace,
): (Manifest & Pick<FederatedTypeConfig, 'spec'>)[] {
  return defaultTypes.map(({ target, federated }) => typeConfigOf(target, federated, namespace));
}

/** Only the scope is stated, so that applying it leaves the other settings as they are. */
export function defaultConfig(namespace: string, scope: string): Manifest {
  const { apiVersion, kind } = KubeFedConfig;
  return { apiVersion, kind, metadata: { namespace, name: configName }, spec: { scope } };
}
