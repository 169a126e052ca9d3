import type { Operator, PolicyRule } from '../../../index.js';
import { PolicyBinding } from '../api/binding.js';
import { summedKinds } from '../policy/sum-status.js';
import { policyWebhooks } from '../webhooks.js';
import { policyEventControllers } from './policy-events.js';
import { guardController } from './policy-guard.js';

/** What the operator needs, besides the controllers that bind, to check policies and carry them out. */
export function policyParts(
  namespace: string,
  aggregatesStatus = false,
): Required<Pick<Operator, 'controllers' | 'webhooks' | 'rules'>> {
  const bindings = { apiGroups: [PolicyBinding.group] };
  const statuses = summedKinds.map(({ group, plural }): PolicyRule => ({
    apiGroups: [group],
    resources: [`${plural}/status`],
    verbs: ['patch'],
  }));
  return {
    controllers: [guardController(namespace), ...policyEventControllers(namespace)],
    webhooks: policyWebhooks(),
    rules: [
      // A policy may select any kind. No template is ever written.
      { apiGroups: ['*'], resources: ['*'], verbs: ['get', 'list', 'watch'] },
      {
        ...bindings,
        resources: [PolicyBinding.plural],
        verbs: ['create', 'update', 'patch', 'delete'],
      },
      { ...bindings, resources: [`${PolicyBinding.plural}/status`], verbs: ['update', 'patch'] },
      { ...bindings, resources: [`${PolicyBinding.plural}/finalizers`], verbs: ['update'] },
      ...(aggregatesStatus ? statuses : []),
    ],
  };
}
