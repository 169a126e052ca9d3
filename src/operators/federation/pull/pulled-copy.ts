// The hub's side of one copy in a pulled member. It has the calls of a pushed member's copy. A call
// that needs the member writes an order into the Work, and throws until the agent has reported on that
// order. The report wakes the key, and the next run gets the answer.
//
// It guarantees:
// - A copy counts as gone only by a report on an order that cannot create it. The Work is deleted then.
// - An order to delete names the copy's UID, and the findings that this run decided on.
// - An order is confirmed to the agent only by a run that has decided on it anew.
// - A report can change only what is known of this copy in this member.

import { Namespace } from '../../../api/core/v1.js';
import type { BaseContext, ObjectKey, Resource, UnknownObject } from '../../../index.js';
import { isNamespaceKind } from '../api/federated.js';
import { kubeloopAnnotations } from '../api/names.js';
import {
  Work,
  workLabels,
  type Findings,
  type Order,
  type WorkKind,
  type WorkSpec,
} from '../api/work.js';
import { isManaged } from '../rules/adoption.js';
import type { DeleteOptions } from '../rules/deletion.js';
import { PropagationError } from '../rules/errors.js';
import { holdForData, type Content, type Kept } from '../rules/removal.js';
import { codes } from '../rules/status.js';
import { isAnswered, reportedCodeOf, reportedCopyOf, workKindOf } from '../rules/work.js';
import { copyKeyOf, deleteWork, readWork, workKeyOf, writeWork, type WorkScope } from './works.js';

const retryDelayMs = 5000;

/** The agent has yet to report on the present order. */
export class UnansweredError extends PropagationError {
  constructor(member: string) {
    super(codes.pulling, `the agent of cluster "${member}" has not reported on its last order yet`);
  }
}

/** For a `catch`, where it is enough that the order stands. */
export function unlessUnanswered(error: unknown): void {
  if (!(error instanceof UnansweredError)) throw error;
}

export class PulledCopy {
  /** The writes that the agent has reported, and that no earlier run has seen. */
  readonly done: ('create' | 'update' | 'delete' | 'unlabel')[] = [];
  readonly workKey: Required<ObjectKey>;
  readonly #scope: WorkScope;
  readonly #key: ObjectKey;
  readonly #ctx: BaseContext;
  readonly #member: string;
  readonly #source: WorkSpec['source'];
  /** What this run has asked of the member, and was told. */
  #inspection: { kinds?: readonly WorkKind[]; isCounted?: boolean } | undefined;
  #findings: Findings = {};
  #kept: { work?: Work } | undefined;

  /** Without a `source`, the Work keeps the one that it has. */
  constructor(
    scope: WorkScope,
    key: ObjectKey,
    ctx: BaseContext,
    member: string,
    source?: WorkSpec['source'],
  ) {
    this.#scope = scope;
    this.#key = copyKeyOf(scope.type.target, key);
    this.#ctx = ctx;
    this.#member = member;
    this.#source = source;
    this.workKey = workKeyOf(scope, member, key);
  }

  work(): Promise<Work | undefined> {
    return this.inHub('RetrievalFailed', () =>
      readWork(this.#ctx, this.#scope, this.#member, this.#key),
    );
  }

  /** A call to the hub. Its failure becomes this member's status code, and is retried. */
  async inHub<T>(code: string, call: () => Promise<T>): Promise<T> {
    try {
      return await call();
    } catch (error) {
      this.#ctx.requeueAfter(retryDelayMs);
      throw new PropagationError(code, error);
    }
  }

  /** Makes this the standing order, and confirms it if the agent asks for that. */
  async give(order: Order): Promise<Work> {
    const stored = await this.work();
    const target = { ...workKindOf(this.#scope.type.target), ...this.#key };
    const source = this.#source ?? stored?.spec.source;
    const confirmation = stored?.status?.challenge ?? stored?.spec.confirmation;
    const spec = { ...order, target, source, confirmation };
    const code = order.order === 'Delete' ? 'DeletionFailed' : 'UpdateFailed';
    return this.inHub(code, () => writeWork(this.#ctx, this.workKey, stored, spec));
  }

  /** Gives an order, and returns the report on it. It throws the member's failure, if it had one. */
  async #ask(order: Order): Promise<Work> {
    return this.#answered(await this.give(order));
  }

  #answered(work: Work): Work {
    if (!isAnswered(work)) throw new UnansweredError(this.#member);
    const { code, message } = reportedCodeOf(work.status!);
    if (code) throw new PropagationError(code, message ?? code);
    return work;
  }

  /** Stops the agent's writes to the copy until the next order. */
  async suspend(when: (spec: WorkSpec) => boolean = () => true): Promise<void> {
    const work = await this.work();
    if (!work || !when(work.spec)) return;
    await this.inHub('UpdateFailed', () =>
      writeWork(this.#ctx, this.workKey, work, { ...work.spec, paused: true }),
    );
  }

  /** The managed object, as it was last reported. */
  async cached(): Promise<UnknownObject | undefined> {
    const work = await this.work();
    const copy = work && reportedCopyOf(work);
    // A finished Job that was removed is reported without a UID.
    return copy?.metadata.uid && isManaged(copy) ? copy : undefined;
  }

  live(): Promise<UnknownObject | undefined> {
    return this.cached();
  }

  /** The copy that is to leave, or `undefined` once it is certain that there is none. */
  async find(mayExist: boolean): Promise<UnknownObject | undefined> {
    const work = await this.work();
    const seen = await this.cached();
    if (seen || (!work && !mayExist)) return seen;
    const isFinal = work && work.spec.order !== 'Apply' && !work.spec.paused;
    await this.#finish(isFinal ? this.#answered(work) : await this.#ask({ order: 'Keep' }));
    return undefined;
  }

  /**
   * Keeps a Work whose report shows no copy, until the function that this returns is called. A caller
   * with no other record of that report would ask the agent again, and the answer would wake it again.
   */
  keepLastReport(): () => Promise<void> {
    const kept: { work?: Work } = (this.#kept = {});
    return async () => {
      this.#kept = undefined;
      if (kept.work) await this.#finish(kept.work);
    };
  }

  /** Deletes a Work whose report shows no copy. */
  async #finish(work: Work): Promise<void> {
    if (work.status?.copy) return;
    if (this.#kept) return void (this.#kept.work = work);
    const wrote = work.status?.wrote;
    if (wrote === 'delete' || wrote === 'unlabel') this.done.push(wrote);
    await this.inHub('DeletionFailed', () => deleteWork(this.#ctx, work));
  }

  /** Whether an earlier run has counted the change that takes this copy out, and let it pass. */
  async isCounted(): Promise<boolean> {
    const spec = (await this.work())?.spec;
    return spec?.order === 'Delete' || (spec?.order === 'Inspect' && spec.isCounted === true);
  }

  async whyContentsKeep(_seen: UnknownObject, isCounted?: boolean): Promise<Kept | undefined> {
    const forData = holdForData(this.#scope.type.target, this.#member);
    if (forData) return forData;
    this.#inspection = { ...this.#inspection, isCounted: isCounted || undefined };
    const contents = await this.#inspect('contents');
    const { code, message } = reportedCodeOf(contents);
    if (code === 'RetrievalFailed') throw new PropagationError(code, message);
    return code ? { code, message } : undefined;
  }

  /** For a Namespace: the copies and the orphans in it, of these kinds. */
  async contentsOf(kinds: readonly Resource[]): Promise<Content[]> {
    const { namespace } = this.workKey;
    const labels = { [workLabels.namespace]: this.#key.name };
    const works = await this.#ctx.live.list(Work, { namespace, labels });
    this.#inspection = { ...this.#inspection, kinds: kinds.map(workKindOf) };
    const orphans = await this.#inspect('orphans');
    const copies = works.flatMap((work) => {
      const { target } = work.spec;
      const kind = kinds.find((it) => it.kind === target.kind && it.group === target.group);
      const metadata = reportedCopyOf(work)?.metadata;
      return kind && metadata?.uid ? { kind, metadata } : [];
    });
    const annotations = { [kubeloopAnnotations.orphaned]: 'true' };
    const marked = orphans.map(({ kind, name }) => ({
      kind: { group: '', kind },
      metadata: { name, annotations },
    }));
    return [...copies, ...(marked as unknown as Content[])];
  }

  async #inspect<K extends keyof Findings>(part: K): Promise<NonNullable<Findings[K]>> {
    const stored = await this.work();
    const { spec } = stored ?? {};
    // The agent looks again just before it deletes, so a standing order to delete answers too.
    const isAsked =
      spec?.order === 'Delete' &&
      !spec.paused &&
      part in spec.findings &&
      spec.uid === (await this.cached())?.metadata.uid;
    const work = isAsked
      ? this.#answered(stored!)
      : await this.#ask({ order: 'Inspect', ...this.#inspection });
    const found = work.status?.findings?.[part];
    if (!found) throw new UnansweredError(this.#member);
    this.#findings = { ...this.#findings, [part]: found };
    return found;
  }

  /** Leaves the copy as it is, and takes back any order to write or delete it. */
  async stay(): Promise<void> {
    await this.give(
      this.#inspection ? { order: 'Inspect', ...this.#inspection } : { order: 'Keep' },
    );
  }

  /** Deletes the copy if it is still managed. The host's own Namespace only loses the label. */
  async remove(seen: UnknownObject, options: DeleteOptions = {}): Promise<void> {
    const { uid, name, deletionTimestamp } = seen.metadata;
    if (isNamespaceKind(this.#scope.type.target)) {
      const own = await this.inHub('RetrievalFailed', () => this.#ctx.live.get(Namespace, name));
      if (own?.metadata.uid === uid) return this.release(seen);
    }
    if (deletionTimestamp) {
      if ((await this.work())?.spec.order !== 'Delete') await this.give({ order: 'Keep' });
      return;
    }
    const { kinds } = this.#inspection ?? {};
    const findings = this.#findings;
    await this.#finish(await this.#ask({ order: 'Delete', uid, findings, kinds, options }));
  }

  async release(_seen?: UnknownObject, annotations?: Record<string, string>): Promise<void> {
    await this.#finish(await this.#ask({ order: 'Release', annotations }));
  }
}
