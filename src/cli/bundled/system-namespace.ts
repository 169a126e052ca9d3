import { defaultNamespace } from '../../operators/federation/tools.js';
import { UsageError } from '../errors.js';

/** Federation and its agent are deployed in their system namespace, which either flag may name. */
export function systemNamespaceOf(
  namespace: string | undefined,
  kubefedNamespace: string | undefined,
): string {
  const chosen = namespace ?? kubefedNamespace ?? defaultNamespace;
  if ((kubefedNamespace ?? chosen) !== chosen)
    throw new UsageError('--namespace and --kubefed-namespace differ; give one of them');
  return chosen;
}
