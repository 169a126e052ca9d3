import { isForbidden, type BaseContext } from '../../../index.js';
import { messageOf } from '../../shared.js';
import { configName } from '../api/names.js';
import { readTypes } from '../reads.js';
import type { FederatedType } from '../rules/type-config.js';

/** The types whose copies the controller reads in every member. */
export async function readPropagatedTypes(
  ctx: BaseContext,
  namespace: string,
  { isLimited }: { readonly isLimited: boolean },
): Promise<FederatedType[]> {
  const types = await readTypes(ctx, { namespace });
  return types.filter((it) => it.propagates && (!isLimited || it.target.scope === 'Namespaced'));
}

/**
 * A member's refusal, if it lets us read none of the types. `/healthz` cannot tell: any account
 * may read it. The object that is asked for need not exist, since rights are checked first.
 */
export async function findRefusal(
  types: readonly FederatedType[],
  namespace: string,
  ask: (path: string) => Promise<unknown>,
): Promise<string | undefined> {
  let refusal: string | undefined;
  for (const { target } of types) {
    const api = `/${target.group ? 'apis' : 'api'}/${target.apiVersion}`;
    const scope = target.scope === 'Namespaced' ? `/namespaces/${namespace}` : '';
    try {
      await ask(`${api}${scope}/${target.plural}/${configName}`);
      return undefined;
    } catch (error) {
      if (!isForbidden(error)) return undefined;
      refusal ??= messageOf(error);
    }
  }
  return refusal;
}
