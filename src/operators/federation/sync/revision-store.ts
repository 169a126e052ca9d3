// The history of a staged object is read once, and then kept in memory: only the leader writes it.
// It is not watched, so that a host without its CRD, or without the rights on it, still works.

import { isDeepStrictEqual } from 'node:util';
import {
  defineState,
  isAlreadyExists,
  isForbidden,
  isNotFound,
  isNotInstalled,
  type BaseContext,
} from '../../../index.js';
import { messageOf } from '../../shared.js';
import { revisionLabel, RolloutRevision, type RevisionProgress } from '../api/revision.js';
import { readRevisions } from '../reads.js';
import { hashOf } from '../rules/hashes.js';
import { copyOf } from '../rules/json.js';
import type { History } from '../rules/revisions.js';
import type { Setup } from '../rules/setup.js';
import { recorderOf } from './report.js';
import type { Source } from './source.js';
import { recheckDelayMs } from './sync-member.js';

interface Memory {
  history: History;
  /** What the host holds, by revision. Absent until it has been read. */
  stored?: Map<string, RevisionProgress>;
  hasWarned?: boolean;
}

const memory = defineState('object', (): Memory => ({ history: [] }));

/** Reads and writes the RolloutRevisions of one federated object. */
export class RevisionStore {
  readonly #setup: Setup;
  readonly #source: Source;
  readonly #ctx: BaseContext;
  readonly #memory: Memory;

  constructor(setup: Setup, source: Source, ctx: BaseContext) {
    this.#setup = setup;
    this.#source = source;
    this.#ctx = ctx;
    this.#memory = ctx.state(memory);
  }

  /** `isCurrent` tells whether a history that the host holds still describes the members. */
  async read(isCurrent: (stored: History) => boolean): Promise<History> {
    const kept = this.#memory;
    if (kept.stored || !this.#source.storesHistory) return kept.history;
    try {
      const found = await readRevisions(this.#ctx.live, this.#setup.namespace, this.#source.holder);
      kept.stored = new Map(
        found.map(({ content: _content, ...progress }) => [progress.id, progress]),
      );
      if (kept.history.length === 0 && isCurrent(found)) kept.history = found;
    } catch (error) {
      if (!isNotInstalled(error) && !isForbidden(error)) throw error;
      this.#warn(`${messageOf(error)}; apply this release's CRDs and manifests`);
    }
    return kept.history;
  }

  async write(history: History): Promise<void> {
    this.#memory.history = history;
    const { stored } = this.#memory;
    if (!stored) return;
    try {
      // The newest goes first. Its hashes tell a later reader that the history is current.
      for (const { content, ...rest } of history.toReversed()) {
        const progress = copyOf(rest);
        if (isDeepStrictEqual(progress, stored.get(progress.id))) continue;
        await this.#put({ content, progress }, stored.has(progress.id));
        stored.set(progress.id, progress);
      }
      for (const id of stored.keys()) {
        if (history.some((it) => it.id === id)) continue;
        await this.#ctx.live.delete(RolloutRevision, this.#keyOf(id));
        stored.delete(id);
      }
    } catch (error) {
      // The members have been written, and their versions and the status must be recorded even so.
      this.#warn(messageOf(error));
      this.#ctx.requeueAfter(recheckDelayMs);
    }
  }

  async #put(body: Pick<RolloutRevision, 'content' | 'progress'>, exists: boolean): Promise<void> {
    const { live } = this.#ctx;
    const { apiVersion, kind, metadata: owner } = this.#source.holder;
    const key = this.#keyOf(body.progress.id);
    const metadata = {
      ...key,
      labels: { [revisionLabel]: owner.uid },
      ownerReferences: [{ apiVersion, kind, name: owner.name, uid: owner.uid, controller: true }],
    };
    const create = () => live.create(RolloutRevision, { metadata, ...body });
    const patch = () =>
      live.patch(RolloutRevision, key, [{ op: 'add', path: '/progress', value: body.progress }]);
    try {
      await (exists ? patch() : create());
    } catch (error) {
      if (!(exists ? isNotFound(error) : isAlreadyExists(error))) throw error;
      await (exists ? create() : patch());
    }
  }

  #keyOf(id: string) {
    const { namespace = this.#setup.namespace, name, uid } = this.#source.holder.metadata;
    // The name of a ClusterRole may have characters that no other name may.
    const stem =
      name
        .toLowerCase()
        .match(/[a-z0-9]+/g)
        ?.join('-') ?? '';
    const prefix = `${this.#setup.type.target.kind.toLowerCase()}-${stem}`.slice(0, 200);
    return { namespace, name: `${prefix}-${hashOf([uid, id]).slice(0, 10)}` };
  }

  #warn(cause: string): void {
    if (this.#memory.hasWarned) return;
    this.#memory.hasWarned = true;
    const message = `The rollout's history cannot be stored, and a restart will lose it: ${cause}`;
    recorderOf(this.#setup.type, this.#ctx)('Warning', 'HistoryNotStored', message);
  }
}
