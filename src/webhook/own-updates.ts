/*
 * Which updates pass an operator's admission webhooks without being judged.
 *
 * A validator that refuses an object would also refuse the removal of its finalizer, and the object
 * could never be deleted. So an update is allowed unseen if all of this holds:
 *   - It carries the field manager of one of the operator's controllers.
 *   - It changes their finalizers, or the annotations that the runtime writes with them, and nothing else.
 *   - It comes from the operator's own user. Anyone can send a field manager, so only this is proof.
 *
 * A controller from `ctx.start` runs on the leader alone, while every replica answers webhooks. It is
 * therefore recognized by its field manager's prefix, and any one finalizer counts as its own.
 *
 * What can go wrong: if the server does not say who the operator is, every update is judged.
 */
import {
  childrenPrefix,
  ownershipKeysOf,
  parentUidsAnnotation,
} from '../controller/children/ownership.js';
import { jsonEqual } from '../objects/json.js';
import type { KubernetesObject } from '../objects/types.js';
import type { Operator, WebhookHost } from '../runtime/operator.js';
import { abortable, AbortScope } from '../support/abort.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import { ownUser, type User } from './own-user.js';
import type { UserInfo } from './types.js';

export interface Update {
  readonly object: KubernetesObject;
  readonly oldObject: KubernetesObject;
  readonly fieldManager: string;
  readonly user: UserInfo;
}

export class OwnUpdates {
  readonly #host: Pick<WebhookHost, 'client' | 'log'>;
  readonly #managerPrefix: string;
  readonly #managers: readonly string[];
  /** The finalizers and annotations of the operator's listed controllers. */
  readonly #names: ReadonlySet<string | undefined>;
  #user: Promise<User> | undefined;
  #hasWarned = false;

  constructor(operator: Operator, host: Pick<WebhookHost, 'client' | 'log'>) {
    const { controllers } = operator;
    const keys = controllers.map((controller) => ownershipKeysOf(operator, controller));
    this.#host = host;
    this.#managerPrefix = `${operator.name}/`;
    this.#managers = keys.map(({ fieldManager }) => fieldManager);
    this.#names = new Set([
      ...controllers.map(({ finalizer }) => finalizer?.name),
      ...keys.flatMap(({ all }) => all.map(({ children }) => children)),
    ]);
  }

  /** Never rejects. It waits at most `timeoutMs` to learn who the operator is. */
  async includes(update: Update, timeoutMs: number): Promise<boolean> {
    if (!this.#changesOnlyOwnNames(update)) return false;
    const own = await this.#ownUser(timeoutMs);
    return own?.username === update.user.username && own.uid === update.user.uid;
  }

  #changesOnlyOwnNames({ object, oldObject, fieldManager }: Update): boolean {
    const isListed = this.#managers.includes(fieldManager);
    const isStarted =
      fieldManager.startsWith(this.#managerPrefix) &&
      !this.#managers.some((it) => `${fieldManager}/`.startsWith(`${it}/`));
    if (!isListed && !isStarted) return false;
    const isOwn = (name: string): boolean =>
      isListed ? this.#names.has(name) : name.startsWith(childrenPrefix);
    const [before, after] = [oldObject.metadata.finalizers ?? [], object.metadata.finalizers ?? []];
    const changed = [...before, ...after].filter(
      (it) => before.includes(it) !== after.includes(it),
    );
    const unknown = changed.filter((it) => !isOwn(it));
    if (unknown.length > (isStarted ? 1 : 0)) return false;
    const isRecord = (name: string): boolean =>
      name === parentUidsAnnotation || (name.startsWith(childrenPrefix) && isOwn(name));
    const rest = (it: KubernetesObject): unknown =>
      without(it, (name) => isOwn(name) || unknown.includes(name), isRecord);
    // An update that changes nothing may be meant to have a mutating webhook run.
    const hasChange =
      changed.length > 0 || !jsonEqual(object.metadata.annotations, oldObject.metadata.annotations);
    return hasChange && jsonEqual(rest(object), rest(oldObject));
  }

  async #ownUser(timeoutMs: number): Promise<User | undefined> {
    const scope = new AbortScope().abortAfter(
      timeoutMs,
      () => new KubeloopError(`no answer within ${timeoutMs} ms`),
    );
    try {
      this.#user ??= this.#askServer().catch((error: unknown) => {
        this.#user = undefined;
        throw error;
      });
      return await abortable(this.#user, scope.signal);
    } catch (error) {
      this.#host.log[this.#hasWarned ? 'debug' : 'warn'](
        { error: messageOf(error) },
        "cannot learn the operator's user from a SelfSubjectReview, so its webhooks also judge its own finalizer changes, and a denial can block a deletion",
      );
      this.#hasWarned = true;
      return undefined;
    } finally {
      scope.release();
    }
  }

  async #askServer(): Promise<User> {
    const user = await ownUser(this.#host.client);
    if (user) return user;
    throw new KubeloopError('the server does not know the operator as a user of its own');
  }
}

/** The object without some finalizers and annotations, and without what the server moves in an update. */
function without(
  object: KubernetesObject,
  isFinalizer: (name: string) => boolean,
  isAnnotation: (name: string) => boolean,
): unknown {
  const { finalizers = [], annotations = {} } = object.metadata;
  const metadata = {
    ...object.metadata,
    finalizers: finalizers.filter((name) => !isFinalizer(name)),
    annotations: Object.fromEntries(
      Object.entries(annotations).filter(([name]) => !isAnnotation(name)),
    ),
    resourceVersion: '',
    generation: 0,
    managedFields: [],
  };
  return { ...object, metadata };
}
