import {
  canonicalJson,
  isRecord,
  parsePointer,
  toPlainJson,
  type Fields,
} from '../../objects/json.js';
import type { KubernetesObject } from '../../objects/types.js';
import { isResource } from '../../objects/resource.js';
import { KubeloopError } from '../../support/errors.js';
import { printable } from '../../support/log.js';
import type { TestCluster } from '../cluster.js';
import { differences } from '../convergence/diff.js';
import { Exemptions } from '../convergence/exemptions.js';
import { stateOf } from '../convergence/normalize.js';
import type { Found } from '../convergence/snapshot.js';
import { NotSettledError } from '../operator/settler.js';
import { describeEdit, type Edit } from './edit.js';
import {
  SequenceRun,
  type EditResult,
  type Failure,
  type Fresh,
  type Judge,
} from './sequence-run.js';
import { hasField, partsOf, planEdits } from './sequences.js';
import { Subject, type Options, type Outcome } from './subject.js';
import type { EditsOptions, EditsReport } from './types.js';

interface Played {
  readonly run: SequenceRun;
  readonly failure: Failure | undefined;
}

const maxProblems = 10;

/**
 * Edits a sample object in seeded sequences that its schema allows. Throws, with the shortest sequence,
 * if an edit crashes the operator or ends otherwise than creating that spec afresh, if undoing a bad edit
 * does not recover, or if deletion leaves more than what is kept.
 *
 * @example
 * ```ts
 * import type { Operator, Resource, UnknownObject } from 'kubeloop';
 * import { checkEdits } from 'kubeloop/testing';
 *
 * declare const operator: Operator;
 * declare const Database: Resource<UnknownObject>;
 *
 * await checkEdits({
 *   operator,
 *   kind: Database,
 *   sample: { metadata: { name: 'orders' }, spec: { replicas: 2, version: '16' } },
 *   values: { '/spec/version': ['17'] },
 * });
 * ```
 */
export async function checkEdits<
  T extends KubernetesObject,
  Outside = undefined,
  Hub extends TestCluster = TestCluster,
>(options: EditsOptions<T, Outside, Hub>): Promise<EditsReport> {
  const problem = problemOf(options as unknown as Options);
  if (problem) throw new KubeloopError(`checkEdits: ${problem}`);
  return new Check(options as unknown as Options).run();
}

function problemOf(options: Options): string | undefined {
  if (!options?.operator || !isResource(options.kind) || !options.sample?.metadata?.name)
    return 'it takes {operator, kind, sample}, where the sample has a name';
  const { seed = 1, maxEdits = 1, values = {} } = options;
  if (!Number.isSafeInteger(seed)) return `seed must be a whole number, not ${seed}`;
  if (!(maxEdits >= 1)) return `maxEdits must be 1 or more, not ${maxEdits}`;
  const isList = ([pointer, list]: [string, unknown]): boolean =>
    pointer.startsWith('/') && Array.isArray(list);
  if (!isRecord(values) || !Object.entries(values).every(isList))
    return `values must give lists by JSON pointer, as in {'/spec/version': ['16', '17']}`;
  return undefined;
}

class Check implements Judge {
  readonly sample: Fields;
  readonly #options: Options;
  readonly #exemptions: Exemptions;
  readonly #seed: number;
  /** By the object's JSON. `undefined` if the server refuses to create it. */
  readonly #fresh = new Map<string, Fresh | undefined>();
  #operator: string | undefined;

  constructor(options: Options) {
    const revision = '/metadata/annotations/deployment.kubernetes.io~1revision';
    this.#options = options;
    this.#exemptions = new Exemptions([{ fields: [revision] }, ...(options.exempt ?? [])]);
    this.sample = toPlainJson(options.sample);
    this.#seed = options.seed ?? 1;
  }

  async run(): Promise<EditsReport> {
    const { values = {}, maxEdits = 24, kind } = this.#options;
    const seed = this.#seed;
    const schema = await this.#with(async (subject) => {
      await this.#checkSample(subject);
      return subject.schema();
    });
    const stray = Object.keys(values).find((it) => schema && !hasField(schema, parsePointer(it)));
    if (stray) throw new KubeloopError(`checkEdits: values: a ${kind.kind} has no field ${stray}`);
    const { sequences, ...gaps } = planEdits(schema, this.sample, { values, seed, maxEdits });
    const tally: Record<EditResult, string[]> = { compared: [], undone: [], refused: [] };
    for (const edits of [[], ...sequences]) {
      const played = await this.#play(edits);
      if (played.failure) throw this.#errorOf(await this.#shrink(edits, played));
      for (const [edit, result] of played.run.results) tally[result].push(describeEdit(edit));
    }
    if (tally.compared.length === 0) {
      const why =
        sequences.length > 0
          ? 'each edit was refused or made the operator fail'
          : `a ${kind.kind} has no schema that gives edits`;
      throw new KubeloopError(`checkEdits: ${why}, so nothing was compared; give values that work`);
    }
    if (!this.#hasEffect())
      throw new KubeloopError(
        `checkEdits: operator "${this.#operator}" wrote nothing and changed nothing outside, so there is nothing to compare; check that it reconciles the sample`,
      );
    return { seed, ...tally, ...gaps };
  }

  async #checkSample(subject: Subject): Promise<void> {
    const outcome = await subject.write(this.sample);
    if (outcome instanceof Error)
      throw new KubeloopError(`checkEdits: the sample is refused: ${outcome.message}`, {
        cause: outcome,
      });
    if (outcome.failures.length > 0)
      throw new KubeloopError(
        `checkEdits: operator "${subject.operator}" fails at the sample: ${outcome.failures[0]}; make what it needs in setup`,
      );
    this.#operator = subject.operator;
    this.#fresh.set(canonicalJson(this.sample), { ...outcome, leftovers: await subject.delete() });
  }

  #hasEffect(): boolean {
    return [...this.#fresh.values()].some((it) => it?.hasEffect);
  }

  #with<T>(use: (subject: Subject) => Promise<T>): Promise<T> {
    return Subject.with(this.#options, this.#exemptions, use);
  }

  async afresh(object: Fields): Promise<Fresh | undefined> {
    const key = canonicalJson(object);
    if (this.#fresh.has(key)) return this.#fresh.get(key);
    const fresh = await this.#with(async (subject) => {
      const outcome = await subject.write(object);
      return outcome instanceof Error
        ? undefined
        : { ...outcome, leftovers: await subject.delete() };
    });
    this.#fresh.set(key, fresh);
    return fresh;
  }

  async #play(edits: readonly Edit[]): Promise<Played> {
    const run = new SequenceRun(this);
    try {
      return { run, failure: await this.#with((subject) => run.play(subject, edits)) };
    } catch (error) {
      if (!(error instanceof NotSettledError)) throw error;
      return { run, failure: { verdict: 'it never goes quiet', problems: [error.message] } };
    }
  }

  compare(fresh: Outcome, actual: Outcome): string[] {
    const rules = {
      exemptions: this.#exemptions,
      rewrite: this.#options.normalize,
      isCompared: (found: Found) => fresh.isWritten(found) || actual.isWritten(found),
    };
    // What the fresh run keeps must be there. Only the edited one may have kept more.
    const objects = fresh.snapshot.objects.map((it) => ({ ...it, isLeftover: false }));
    const expected = stateOf({ ...fresh.snapshot, objects }, rules);
    return [
      ...actual.failures.map((it) => `a run fails: ${it}`),
      ...differences(expected, stateOf(actual.snapshot, rules, expected)),
    ];
  }

  async #shrink(edits: readonly Edit[], failed: Played): Promise<Played> {
    let shortest = failed;
    for (const part of partsOf(edits)) {
      if (part.length >= shortest.run.steps.length) break;
      const found = await this.#play(part);
      if (found.failure && found.run.steps.length < shortest.run.steps.length) shortest = found;
    }
    return shortest;
  }

  #errorOf({ failure, run: { steps } }: Played): Error {
    const { verdict, problems } = failure!;
    const more = problems.length - maxProblems;
    const lines = [
      `operator "${this.#operator}" fails the check of edits with seed ${this.#seed}: ${verdict}`,
      ...problems.slice(0, maxProblems).map((it) => `  ${it}`),
      ...(more > 0 ? [`  and ${more} more`] : []),
      '  shortest sequence:',
      ...[`create the sample ${this.#options.kind.kind}`, ...steps].map((it) => `    ${it}`),
    ];
    return new KubeloopError(lines.map(printable).join('\n'));
  }
}
