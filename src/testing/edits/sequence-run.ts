/*
 * One sequence of edits.
 *
 * It creates the sample, makes its edits one on top of the other, undoes them in reverse, and deletes the
 * object. After each step the clusters must be as they are when that spec is created afresh. So each edit
 * is tried in both directions, for the price of one fresh cluster.
 *
 * An edit is bad if the operator fails at that spec afresh too, or refuses the change with a
 * `TerminalError`. Nothing is compared then, since an operator rightly keeps what it had. The edit is
 * undone at once, and that must recover. A crash, such as reading a field of `undefined`, is the
 * operator's fault and not the edit's.
 */
import type { Fields } from '../../objects/json.js';
import { describeEdit, edited, undoOf, type Edit } from './edit.js';
import type { Outcome, Subject } from './subject.js';

/** What became of one spec in a cluster of its own. */
export interface Fresh extends Outcome {
  /** What its deletion left. */
  readonly leftovers: readonly string[];
}

export interface Judge {
  readonly sample: Fields;
  /** `undefined` if the server refuses to create the object. */
  afresh(object: Fields): Promise<Fresh | undefined>;
  compare(fresh: Outcome, actual: Outcome): string[];
}

export interface Failure {
  readonly verdict: string;
  readonly problems: readonly string[];
}

export type EditResult = 'compared' | 'undone' | 'refused';

const verdicts = {
  chance:
    'creating the sample twice ends in two states; pass exempt or normalize for what differs by chance',
  crashes: 'it crashes at a spec that its schema allows',
  differs: 'editing ends otherwise than creating that spec afresh',
  stuck: 'undoing a bad edit does not recover',
  leaks: 'deletion leaves more than what is kept',
};

/** Failures that no spec excuses. Other TypeErrors, as of `fetch` or `new URL`, can be a bad edit's. */
const crashes = [
  /Cannot (read properties of|set properties of|destructure|convert undefined or null)/,
  /is not (iterable|a function)|Reduce of empty array/,
  /which is not in its uses/,
];

export class SequenceRun {
  /** What was done after the sample was created. */
  readonly steps: string[] = [];
  readonly results = new Map<Edit, EditResult>();
  readonly #judge: Judge;
  #object: Fields;
  #isSampleReady = false;

  constructor(judge: Judge) {
    this.#judge = judge;
    this.#object = judge.sample;
  }

  /** Plays the edits up to the first failure. */
  async play(subject: Subject, edits: readonly Edit[]): Promise<Failure | undefined> {
    const sample = (await this.#judge.afresh(this.#object))!;
    this.#isSampleReady = sample.isReady;
    const created = await subject.write(this.#object);
    if (created instanceof Error) throw created;
    const byChance = failureOf(verdicts.chance, this.#judge.compare(sample, created));
    if (byChance) return byChance;

    const undoing: Edit[] = [];
    for (const edit of edits) {
      const undo = undoOf(this.#object, edit);
      const result = await this.#step(subject, edit);
      if (typeof result === 'object') return result;
      this.results.set(edit, result);
      if (result === 'compared') undoing.unshift(undo);
      const recovery =
        result === 'undone' && (await this.#step(subject, undo, { isRecovery: true }));
      if (typeof recovery === 'object') return recovery;
    }
    for (const undo of undoing) {
      const result = await this.#step(subject, undo);
      if (typeof result === 'object') return result;
      // The operator refuses the way back, as for a volume that has grown, and so all that would follow.
      if (result === 'undone') break;
    }
    return this.#deleted(await subject.delete());
  }

  async #step(
    subject: Subject,
    edit: Edit,
    { isRecovery = false } = {},
  ): Promise<EditResult | Failure> {
    const next = edited(this.#object, edit);
    this.steps.push(describeEdit(edit));
    const outcome = await subject.write(next);
    if (outcome instanceof Error) {
      this.steps.pop();
      return 'refused';
    }
    this.#object = next;
    const fresh = await this.#judge.afresh(next);
    if (!fresh) return 'undone';
    const crashed = failureOf(
      verdicts.crashes,
      fresh.failures.filter((it) => crashes.some((crash) => crash.test(it))),
    );
    if (crashed) return crashed;
    if (fresh.leftovers.length > 0) return this.#deleted(fresh.leftovers)!;
    const isBad = fresh.failures.length > 0 || (this.#isSampleReady && !fresh.isReady);
    if (isBad || (outcome.isTerminal && !isRecovery)) return 'undone';
    const problems = this.#judge.compare(fresh, outcome);
    return failureOf(isRecovery ? verdicts.stuck : verdicts.differs, problems) ?? 'compared';
  }

  #deleted(leftovers: readonly string[]): Failure | undefined {
    this.steps.push('delete it');
    return failureOf(verdicts.leaks, leftovers);
  }
}

function failureOf(verdict: string, problems: readonly string[]): Failure | undefined {
  return problems.length > 0 ? { verdict, problems } : undefined;
}
