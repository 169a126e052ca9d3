import type { ClusterProvider, ClusterSpec } from '../definition/provider.js';
import { jsonEqual } from '../objects/json.js';
import { defineResource } from '../objects/resource.js';
import type { LabelQuery } from '../objects/selectors.js';
import type { KubernetesObject } from '../objects/types.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import { checkNamespace, defineProvider } from './define.js';
import { accessOf, connectionOfProfile, readProviderFile } from './profile-access.js';

export interface ClusterProfilesOptions extends Pick<ClusterSpec, 'sizeLimit'> {
  /** Whoever can write a ClusterProfile here chooses where the plugins' credentials are sent. */
  readonly namespace: string;
  /** The credential plugins, as `--clusterprofile-provider-file` takes them. */
  readonly providerFile: string;
  /** Which ClusterProfiles count. Default: all. */
  readonly labels?: LabelQuery;
}

const ClusterProfile = defineResource<KubernetesObject>({
  group: 'multicluster.x-k8s.io',
  version: 'v1alpha1',
  kind: 'ClusterProfile',
  plural: 'clusterprofiles',
  scope: 'Namespaced',
  external: true,
});

/**
 * A member for each ClusterProfile in a namespace of the hub, with that profile's name and labels.
 *
 * @example
 * ```ts
 * import { clusterProfiles } from 'kubeloop/clusters';
 *
 * export const clusters = clusterProfiles({
 *   namespace: 'fleet',
 *   providerFile: '/etc/fleet/providers.json',
 * });
 * ```
 */
export function clusterProfiles(options: ClusterProfilesOptions): ClusterProvider {
  const { namespace, providerFile, labels, sizeLimit } = options ?? {};
  checkNamespace('clusterProfiles', namespace);
  if (!providerFile)
    throw new KubeloopError(
      'clusterProfiles: providerFile must name the file of credential plugins',
    );
  const wakeOn = (before: KubernetesObject, after: KubernetesObject): boolean =>
    !jsonEqual(
      [accessOf(before), before.metadata.labels],
      [accessOf(after), after.metadata.labels],
    );
  return defineProvider({
    name: `ClusterProfiles in ${namespace}`,
    uses: [{ kind: ClusterProfile, namespaces: [namespace], labels, readOnly: true, wakeOn }],
    async clusters(ctx) {
      const plugins = await readProviderFile(providerFile);
      const profiles = await ctx.list(ClusterProfile, { namespace, labels });
      return Promise.all(
        profiles.map(async (profile) => {
          const { name, uid, labels } = profile.metadata;
          const member = { name, uid, labels, sizeLimit };
          try {
            return { ...member, connection: await connectionOfProfile(profile, plugins) };
          } catch (error) {
            const message = messageOf(error);
            // A new profile has no access until its cluster manager has written the status.
            if (accessOf(profile).length > 0)
              ctx.event({ object: profile, type: 'Warning', reason: 'InvalidAccess', message });
            return { ...member, disabled: message };
          }
        }),
      );
    },
  });
}
