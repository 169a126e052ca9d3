import type { KubernetesObject } from '../../../index.js';
import type { Manifest } from '../../../yaml.js';
import { adoptionBlockerOf, isManaged, type AdoptionBlocker } from './adoption.js';
import type { Settings } from './config.js';
import type { ObjectBuilder } from './object-builder.js';
import type { Member } from './placement.js';
import { neededUpdate } from './versions.js';

/** What one federated object asks of every member that it is placed in. */
export interface Intent {
  readonly builder: ObjectBuilder;
  readonly settings: Settings;
  /** For a FederatedNamespace: the UID of the host's own Namespace. */
  readonly hostNamespaceUid: string | undefined;
}

export type Decision =
  | { readonly action: 'none' }
  | { readonly action: 'blocked'; readonly code: AdoptionBlocker }
  | { readonly action: 'create' | 'update' | 'adopt'; readonly object: Manifest };

/**
 * What to do in a placed member, given the object that has the name there now. The sync controller
 * carries the decision out, and `kubeloop fed diff` shows it. `version` is the copy's recorded
 * version, which can prove it unchanged. Throws a PropagationError if the copy cannot be built.
 */
export function decide(
  { builder, settings, hostNamespaceUid }: Intent,
  member: Member & { readonly version?: string },
  live: KubernetesObject | undefined,
): Decision {
  const build = (): Manifest => builder.build(member, live);
  if (!live) return { action: 'create', object: build() };
  const code = adoptionBlockerOf(live, settings, hostNamespaceUid);
  if (code) return { action: 'blocked', code };
  if (!isManaged(live)) return { action: 'adopt', object: build() };
  const object = neededUpdate(live, member.version, builder.extrasOf(member), build);
  return object ? { action: 'update', object } : { action: 'none' };
}
