import { ApiError, defineState, type BaseContext, type KubernetesObject } from '../../../index.js';
import { kubeloopAnnotations } from '../api/names.js';
import { earlierWritersOf } from '../rules/earlier-writers.js';
import { PropagationError } from '../rules/errors.js';
import { isDormant, type InheritedCopies, type InheritedCopy } from '../rules/inherited.js';
import type { BuiltCopy, ObjectBuilder } from '../rules/object-builder.js';
import type { MemberState } from './host-state.js';
import type { MemberObject } from './member-object.js';

const maxUnknownFields = 20;

/** Builds what the inherited copies have, and so tells what the template's edit stops stating. */
const beforeEdit = defineState('object', (): { builder?: ObjectBuilder } => ({}));

/** What one run knows and learns of an object's inherited copies (`rules/inherited.ts`). */
export class Inheritance {
  readonly notes: Map<string, InheritedCopy>;
  readonly #ctx: BaseContext;

  constructor(known: InheritedCopies, ctx: BaseContext) {
    this.notes = new Map(known);
    this.#ctx = ctx;
  }

  /** Absent if the object was edited while this process did not run. */
  get earlierBuilder(): ObjectBuilder | undefined {
    return this.#ctx.state(beforeEdit).builder;
  }

  /** Looks at a copy that has no note. A restored host may have lost that. */
  async discover(
    { name, version }: MemberState,
    live: KubernetesObject,
    copy: MemberObject,
    { templateIds }: ObjectBuilder,
  ): Promise<void> {
    if (this.notes.has(name)) return;
    const template = live.metadata.annotations?.[kubeloopAnnotations.withheldFrom];
    if (template) return void this.notes.set(name, { template, isApplied: true });
    const stored = version === undefined ? await copy.fetch() : undefined;
    if (stored && earlierWritersOf(stored).length > 0)
      this.notes.set(name, { template: templateIds().unscaled });
  }

  /** Notes a copy that is in sync with `built`, by an apply or as the earlier controller left it. */
  inSync(
    member: string,
    { metadata: { uid, generation } }: KubernetesObject,
    { withheldAnnotations }: BuiltCopy,
    { builder, isApplied }: { builder: ObjectBuilder; isApplied: boolean },
  ): void {
    const note = this.notes.get(member);
    if (!note) return;
    const isOld = isDormant(note, builder.templateIds());
    if (!isApplied) this.#ctx.state(beforeEdit).builder = builder;
    const annotations = isOld ? withheldAnnotations : note.annotations;
    this.notes.set(member, {
      template: note.template,
      ...(isApplied ? { isApplied } : generation && { uid }),
      ...(!isOld && isApplied && { isWoken: true }),
      ...(annotations?.length && { annotations }),
      ...(note.unknown && { unknown: note.unknown }),
    });
  }

  /**
   * Members used to drop unknown fields, so one must not stop the repair of an inherited copy.
   * Returns whether to try again without those that the error names.
   */
  learnFrom(error: unknown, member: string, builder: ObjectBuilder): boolean {
    const note = this.notes.get(member);
    const refusal = error instanceof PropagationError ? error.cause : undefined;
    if (!note || !isDormant(note, builder.templateIds()) || !(refusal instanceof ApiError))
      return false;
    const named = refusal.causes.flatMap((it) => (it.reason === 'UnknownField' && it.field) || []);
    const unknown = [...new Set([...(note.unknown ?? []), ...named])];
    if (unknown.length === (note.unknown?.length ?? 0) || unknown.length > maxUnknownFields)
      return false;
    this.notes.set(member, { ...note, unknown });
    return true;
  }

  /** Drops the notes that the template's edit has ended. Call it once no rollback can undo that. */
  forgetWoken(): void {
    for (const [member, { isWoken }] of this.notes) if (isWoken) this.notes.delete(member);
  }
}
