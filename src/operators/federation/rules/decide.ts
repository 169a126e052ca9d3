import type { KubernetesObject } from '../../../index.js';
import { adoptionBlockerOf, isManaged, type AdoptionBlocker } from './adoption.js';
import type { Settings } from './config.js';
import type { InheritedCopy } from './inherited.js';
import type { BuiltCopy, ObjectBuilder } from './object-builder.js';
import type { Member } from './placement.js';
import { isAsRecorded } from './versions.js';

/** What one federated object asks of every member that it is placed in. */
export interface Intent {
  readonly builder: ObjectBuilder;
  readonly settings: Pick<Settings, 'adopts'>;
  /** For a FederatedNamespace: the UID of the host's own Namespace. */
  readonly hostNamespaceUid: string | undefined;
}

/** An `update` is an apply, which sends nothing to a copy that it would not change. */
export type Decision =
  | { readonly action: 'blocked'; readonly code: AdoptionBlocker }
  | { readonly action: 'none' | 'create' | 'update' | 'adopt'; readonly built: BuiltCopy };

/**
 * What to do in a placed member, given the object that has the name there now. The sync controller
 * carries the decision out, and `kubeloop fed diff` shows it. Throws a PropagationError if the copy
 * cannot be built.
 */
export function decide(
  { builder, settings, hostNamespaceUid }: Intent,
  member: Member & { readonly version?: string },
  live: KubernetesObject | undefined,
  inherited: InheritedCopy | undefined,
): Decision {
  const code = live && adoptionBlockerOf(live, settings, hostNamespaceUid);
  if (code) return { action: 'blocked', code };
  const built = builder.build(member, live, inherited);
  if (!live) return { action: 'create', built };
  if (!isManaged(live)) return { action: 'adopt', built };
  const isInSync =
    isAsInherited(inherited, live) &&
    isAsRecorded(built.object, live, member.version, builder.extrasOf(member));
  return { action: isInSync ? 'none' : 'update', built };
}

/** Whether this is still the object that the earlier controller wrote, and has never been applied. */
export function isAsInherited(
  note: InheritedCopy | undefined,
  { metadata }: KubernetesObject,
): boolean {
  return note !== undefined && !note.isApplied && (note.uid ?? metadata.uid) === metadata.uid;
}
