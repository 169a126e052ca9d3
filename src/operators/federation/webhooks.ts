import { isDeepStrictEqual } from 'node:util';
import { thaw } from '../../index.js';
import {
  defineMutatingWebhook,
  defineValidatingWebhook,
  type Webhook,
} from '../../webhook/index.js';
import { FederatedTypeConfig, KubeFedCluster, KubeFedConfig } from './api/core.js';
import { policyKinds, type AnyPolicy } from './api/policy.js';
import { checkPolicy } from './policy/refusals.js';
import { checkCluster, checkClusterStatus } from './rules/cluster.js';
import { checkConfig, withDefaults } from './rules/config.js';
import { checkTypeConfig, checkTypeStatus } from './rules/type-config.js';

/** KubeFed's four admission webhooks, for the objects in its system namespace. */
export function admissionWebhooks(namespace: string): Webhook[] {
  // Failures are ignored: the controllers make the same checks, and must be able to write while the
  // webhooks are down.
  const common = { namespaces: [namespace], failurePolicy: 'Ignore', timeout: 3000 } as const;
  return [
    defineValidatingWebhook({
      ...common,
      for: FederatedTypeConfig,
      subresources: ['status'],
      path: '/validate-federatedtypeconfigs',
      validate(config, { oldObject, subresource }) {
        // An invalid config that was stored while the webhook was down must still be able to get a
        // status, and to lose its finalizer.
        if (subresource) checkTypeStatus(config);
        else if (!isSameConfig(oldObject, config)) checkTypeConfig(config);
      },
    }),
    defineValidatingWebhook({
      ...common,
      for: KubeFedCluster,
      subresources: ['status'],
      path: '/validate-kubefedcluster',
      validate: (cluster, { subresource }) =>
        subresource ? checkClusterStatus(cluster) : checkCluster(cluster),
    }),
    defineValidatingWebhook({
      ...common,
      for: KubeFedConfig,
      path: '/validate-kubefedconfig',
      validate: ({ spec }, { oldObject }) => checkConfig(spec, oldObject?.spec),
    }),
    defineMutatingWebhook({
      ...common,
      for: KubeFedConfig,
      operations: ['CREATE'],
      path: '/default-kubefedconfig',
      mutate: (config) => ({ ...config, spec: thaw(withDefaults(config.spec)) }),
    }),
  ];
}

/** Refuses an invalid policy when it is written. The controllers refuse one that got past this. */
export function policyWebhooks(): Webhook[] {
  return policyKinds.map((kind) =>
    defineValidatingWebhook<AnyPolicy>({
      for: kind,
      failurePolicy: 'Ignore',
      timeout: 3000,
      path: `/validate-${kind.plural}`,
      validate(policy, { oldObject }) {
        // An invalid policy that was stored must still be able to lose a finalizer.
        if (!isDeepStrictEqual(oldObject?.spec, policy.spec)) checkPolicy(policy);
      },
    }),
  );
}

function isSameConfig(old: FederatedTypeConfig | undefined, config: FederatedTypeConfig): boolean {
  return isDeepStrictEqual(
    [old?.spec, old?.metadata.annotations],
    [config.spec, config.metadata.annotations],
  );
}
