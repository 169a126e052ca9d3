import { PolicyBinding } from 'kubeloop/federation';
import { expect, test } from 'vitest';
import { onlyIn, policyFederation } from './policy-rig.js';
import { inShop, inSync } from './rig.js';

test('a binding shows a confirmation that cannot be taken off, and goes on once it can', async () => {
  const { host, operator, policy, editPolicy, configMap, bound } = await policyFederation();
  await policy('p', { placement: onlyIn('east') });
  await configMap('c');
  await expect.poll(() => bound('c-configmap')).toMatchObject({ is: 'True' });
  const refusal = operator.faults.fail(
    ({ verb, body }) => verb === 'patch' && JSON.stringify(body).includes('confirm-removal":null'),
    { code: 403, times: Infinity },
  );
  const annotations = { 'kubeloop.dev/confirm-removal': 'west' };
  await host.patch(PolicyBinding, inShop('c-configmap'), { metadata: { annotations } });
  await editPolicy('p', { placement: onlyIn('east', 'west') });
  await expect
    .poll(() => bound('c-configmap'))
    .toEqual({ is: 'CheckClusters', east: 'ok', west: 'ConfirmationLeft' });
  await expect.poll(() => operator.failures).toMatchObject([{ name: 'c' }]);
  refusal.remove();
  await operator.settled();
  await expect.poll(() => bound('c-configmap')).toEqual(inSync);
});
