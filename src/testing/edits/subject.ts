import { isForbidden, isInvalid, ApiError } from '../../client/errors.js';
import { allMarksOf } from '../../controller/children/child-mark.js';
import { field, jsonEqual, valueAt, type Fields } from '../../objects/json.js';
import { computeStatus } from '../../objects/kstatus/compute.js';
import { createMergePatch } from '../../objects/merge-patch.js';
import { sameKind } from '../../objects/resource.js';
import type { KubernetesObject } from '../../objects/types.js';
import { pause } from '../../support/abort.js';
import { differences } from '../convergence/diff.js';
import type { Exemptions } from '../convergence/exemptions.js';
import { nameOf, type Found, type Snapshot } from '../convergence/snapshot.js';
import { distinctKinds } from '../convergence/trace.js';
import { Trial } from '../convergence/trial.js';
import type { World } from '../convergence/types.js';
import type { JsonSchema } from '../fake/schema/structural.js';
import type { EditsOptions } from './types.js';

export type Options = EditsOptions<KubernetesObject, unknown>;

/** How things stand once the operator has settled. */
export interface Outcome {
  readonly snapshot: Snapshot;
  /** Whether the operator has written objects of this kind, or it is the edited kind. */
  isWritten(found: Found): boolean;
  /** The messages of the runs that fail. */
  readonly failures: readonly string[];
  readonly isTerminal: boolean;
  readonly isReady: boolean;
  /** Whether the operator has written anything, or changed the state outside. */
  readonly hasEffect: boolean;
}

/** Later timers are left alone: a resync would hide a missed change, and a schedule never ends. */
const timerHorizonMs = 60_000;
/** A real garbage collector works in the background. */
const collectionMs = 10_000;
const pollMs = 100;

/** The edited object, in clusters of its own where the operator runs. */
export class Subject {
  readonly #options: Options;
  readonly #exemptions: Exemptions;
  readonly #trial: Trial;
  readonly #world: World<unknown>;
  #stated: Fields = {};
  #stored: KubernetesObject | undefined;
  #before: Snapshot | undefined;

  /** Gives `use` a subject that has yet to be created, and stops its clusters afterwards. */
  static async with<T>(
    options: Options,
    exemptions: Exemptions,
    use: (subject: Subject) => Promise<T>,
  ): Promise<T> {
    let result: T | undefined;
    const scenario = async (world: World<unknown>): Promise<void> => {
      result = await use(new Subject(options, exemptions, trial, world));
    };
    const plan = { id: 'edits', description: 'edits', timerHorizon: timerHorizonMs };
    const trial: Trial = new Trial({ ...options, scenario, allowFailures: true }, plan, exemptions);
    try {
      await trial.play();
      return result as T;
    } finally {
      await trial.close();
    }
  }

  private constructor(
    options: Options,
    exemptions: Exemptions,
    trial: Trial,
    world: World<unknown>,
  ) {
    this.#options = options;
    this.#exemptions = exemptions;
    this.#trial = trial;
    this.#world = world;
  }

  get operator(): string | undefined {
    return this.#trial.name;
  }

  /** The kind's schema as the hub has it. A built-in kind has none. */
  async schema(): Promise<JsonSchema | undefined> {
    const { builtIn, plural, group, version } = this.#options.kind;
    if (builtIn) return undefined;
    const crd = await this.#world.client.request(
      `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${plural}.${group}`,
    );
    const served = (valueAt(crd, ['spec', 'versions']) as Fields[]).find(
      ({ name }) => name === version,
    );
    return valueAt(served, ['schema', 'openAPIV3Schema']) as JsonSchema | undefined;
  }

  /** Creates the object or edits it, and lets the operator settle. Resolves to the server's error if that refuses. */
  async write(next: Fields): Promise<Outcome | ApiError> {
    const { kind } = this.#options;
    const { client, settled } = this.#world;
    if (!this.#before) {
      await settled();
      this.#before = await this.#trial.snapshot(this.#trial.kinds);
    }
    try {
      this.#stored = this.#stored
        ? await client.patch(kind, this.#stored, createMergePatch(this.#stated, next))
        : await client.create(kind, next as Options['sample']);
    } catch (error) {
      const isRefusal =
        isInvalid(error) || isForbidden(error) || (error instanceof ApiError && error.code === 400);
      if (isRefusal) return error as ApiError;
      throw error;
    }
    this.#stated = next;
    await settled();
    return this.#outcome();
  }

  /** Deletes the object, and says what is left that should not be. */
  async delete(): Promise<string[]> {
    const { client, settled, hub } = this.#world;
    await client.delete(this.#options.kind, this.#stored!);
    const deadline = performance.now() + ('kubectl' in hub ? collectionMs : 0);
    for (;;) {
      await settled();
      const left = await this.#leftovers();
      if (left.length === 0 || performance.now() >= deadline) return left;
      await pause(pollMs, this.#options.signal);
    }
  }

  async #outcome(): Promise<Outcome> {
    const { kind } = this.#options;
    const { failures, authorship, operatorWrites } = this.#trial;
    const kinds = distinctKinds([kind, ...operatorWrites]);
    // The other kinds that were read give names to the UIDs that these mention.
    const snapshot = await this.#trial.snapshot(distinctKinds([kind, ...this.#trial.kinds]));
    const own = snapshot.objects.find((it) => this.#isSubject(it))?.object;
    const objects = snapshot.objects.map((found): Found => {
      const isReconciled = authorship.parentKinds.some((it) => sameKind(it, found));
      // Others write the status of a child, with its history of revisions.
      const object = isReconciled ? found.object : { ...found.object, status: undefined };
      return { ...found, object, isLeftover: isKept(found) };
    });
    return {
      snapshot: { ...snapshot, objects },
      isWritten: (found) => kinds.some((it) => sameKind(it, found)),
      failures: failures.map(({ error }) => error),
      hasEffect: operatorWrites.length > 0 || !jsonEqual(snapshot.outside, this.#before!.outside),
      isTerminal: failures.some(({ terminal }) => terminal),
      isReady:
        own !== undefined &&
        computeStatus(own, { kindHasStatus: field(own, 'status') !== undefined }).status ===
          'Current',
    };
  }

  async #leftovers(): Promise<string[]> {
    const { authorship, failures, operatorWrites } = this.#trial;
    const { objects, outside } = await this.#trial.snapshot(
      distinctKinds([this.#options.kind, ...operatorWrites]),
    );
    const stuck = objects.find((it) => this.#isSubject(it));
    if (stuck) {
      const finalizers = stuck.object.metadata.finalizers?.join(', ');
      return [
        `${nameOf(stuck)} is held by ${finalizers}`,
        ...failures.map(({ error }) => `a run fails: ${error}`),
      ];
    }
    const earlier = new Set(this.#before!.objects.map(({ object }) => object.metadata.uid));
    const left = objects.filter(
      (it) =>
        authorship.hasMade(it) &&
        !earlier.has(it.object.metadata.uid) &&
        !isKept(it) &&
        !this.#exemptions.coversWhole({ ...it, ...it.object.metadata }),
    );
    const outsideOf = (state: unknown): Map<string, unknown> =>
      new Map([['the state outside', state]]);
    return [
      ...left.map((it) => `${nameOf(it)} is left`),
      ...differences(outsideOf(this.#before!.outside), outsideOf(outside)),
    ];
  }

  #isSubject({ object }: Found): boolean {
    return object.metadata.uid === this.#stored?.metadata.uid;
  }
}

function isKept({ object }: Found): boolean {
  return [...allMarksOf(object.metadata).values()].some(({ onDelete }) => onDelete === 'keep');
}
