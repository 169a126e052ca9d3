/*
 * The rule for a user's callback that throws: `where`, `wakeOn`, `keys`, `indexes` or `transform`.
 *
 * These run while a watch is read, which one odd object must not stop. So the throw is caught, and is
 * logged once for each callback and message. It never makes an answer shorter:
 *   - `indexes` and `transform`: every read whose answer might hold the object throws.
 *   - `where`: the object's own run fails.
 *   - `wakeOn`: the change wakes its readers.
 *   - `keys`: it wakes nothing for that object, since there is no key to wake.
 */
import { SecretRedactor } from '../objects/secret-redactor.js';
import { formatKey, type KubernetesObject } from '../objects/types.js';
import { errorTextOf } from '../support/error-text.js';
import { KubeloopError, messageOf } from '../support/errors.js';
import type { Logger } from '../support/log.js';

export interface CallbackFailure {
  /** As the message names it, such as `the index "team"`. */
  readonly name: string;
  /** The function that threw, or the entry that has it. A failure is logged once for each. */
  readonly callback: object;
  /** The objects that it was called with. The last is named in the message. */
  readonly objects: readonly KubernetesObject[];
  readonly cause: unknown;
}

/** Logs the failure if it is new, and gives the error to throw to those who depend on the callback. */
export type ReportFailure = (failure: CallbackFailure) => CallbackError;

export class CallbackError extends KubeloopError {
  override name = 'CallbackError';
  /**
   * Whether the log has this failure for this very object, so that a run which it fails need not
   * repeat it.
   */
  readonly isLogged: boolean;

  constructor(message: string, isLogged: boolean, options?: ErrorOptions) {
    super(message, options);
    this.isLogged = isLogged;
  }
}

/** A message can quote its object, and would then be new for each of thousands. */
const maxMessagesPerCallback = 10;
/** After this long, the same failure is logged again. */
const rememberedMs = 10 * 60_000;

interface LoggedFailure {
  /** Of the object that the line named. */
  readonly uid: string;
  readonly at: number;
}

/** Remembers which failures one runtime has logged. */
export class CallbackLog {
  readonly #logged = new WeakMap<object, Map<string, LoggedFailure>>();
  readonly #redactor: SecretRedactor;

  constructor(redactor = new SecretRedactor()) {
    this.#redactor = redactor;
  }

  report(
    { name, callback, objects, cause }: CallbackFailure,
    log: Logger,
    cluster: string,
  ): CallbackError {
    const redactor = this.#redactor.scope();
    redactor.addFrom(objects);
    const said = redactor.scrub(messageOf(cause));
    const { kind, metadata } = objects.at(-1)!;
    const message = `${name} failed for ${kind} ${formatKey(metadata)} in ${cluster}: ${said}`;
    const logged = this.#logged.get(callback) ?? new Map<string, LoggedFailure>();
    const now = performance.now();
    for (const [text, { at }] of logged) if (now - at > rememberedMs) logged.delete(text);
    if (!logged.has(said) && logged.size < maxMessagesPerCallback) {
      this.#logged.set(callback, logged.set(said, { uid: metadata.uid, at: now }));
      const stack = cause instanceof Error && cause.stack ? redactor.scrub(cause.stack) : undefined;
      log.error({ stack }, `${message}; make it handle every ${kind}`);
    }
    // The original error is withheld if it, or one of its causes, quotes a Secret.
    const whole = errorTextOf(cause);
    return new CallbackError(
      message,
      logged.get(said)?.uid === metadata.uid,
      redactor.scrub(whole) === whole ? { cause } : undefined,
    );
  }
}
