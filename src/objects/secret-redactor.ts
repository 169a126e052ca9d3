/*
 * The one place where the values of Secrets are taken out of what an operator says: its log lines,
 * Events, spans, webhook replies, the errors given to `onError`, and the inspector's records.
 *
 * A runtime has one redactor, and each run, listing of a provider, webhook call and failed callback
 * has a `scope` of it. All of them hide the whole values that any of them has seen lately, except
 * ordinary words. A scope also hides the words, and the pieces of values, of its own Secrets.
 * Hiding pieces everywhere would let a tenant find another's password, one character at a time,
 * from what its own Events leave out.
 *
 * Until a Secret has been seen, every method returns what it is given.
 */
import {
  ignore,
  isSecretObject,
  withoutData,
  type Logger,
  type LogMethod,
} from '../support/log.js';
import { mapTexts } from '../support/map-texts.js';
import { RecentSecrets } from './recent-secrets.js';
import { isSecret, type Resource } from './resource.js';
import { excerptLength, rangesOf, type Range } from './secret-matching.js';
import { secretsIn, valuesOf } from './secret-values.js';

/** The rest of a longer text is left out, since searching it would take too much memory. */
const maxSearchedLength = 256 * 2 ** 10;
/** The fields with which the runtime says whom a logger is for. */
const identifying = /^(?:controller|provider|webhook|cluster|group|kind|namespace|name)$/;

export class SecretRedactor {
  readonly #recent: RecentSecrets;
  readonly #readEarlier: (() => readonly unknown[]) | undefined;
  #own: Set<unknown> | undefined;

  /** With no arguments, the redactor of a whole runtime. */
  constructor(recent = new RecentSecrets(), readEarlier?: () => readonly unknown[]) {
    this.#recent = recent;
    this.#readEarlier = readEarlier;
  }

  /** A redactor for one piece of work. `readEarlier` gives the Secrets that it may have kept. */
  scope(readEarlier: () => readonly unknown[] = nothing): SecretRedactor {
    return new SecretRedactor(this.#recent, readEarlier);
  }

  /** Takes an object, a list of one kind or a server's reply, and learns the Secrets and tokens in it. */
  addFrom(value: unknown): void {
    const secrets = secretsIn(value);
    if (secrets) for (const secret of secrets) this.#add(secret);
  }

  addWrite({ kind, body }: { readonly kind: Resource; readonly body: unknown }): void {
    if (isSecret(kind)) this.#add(body);
  }

  /** Forgets a scope's own Secrets when its work has ended, since closures may keep the scope. */
  release(): void {
    this.#own = undefined;
  }

  /** A message, or its start, without the values. */
  scrub(message: string, maxLength = Infinity): string {
    if (this.#recent.isEmpty && message.length <= maxLength) return message;
    const shown = Math.min(maxLength, maxSearchedLength);
    // The margin lets a value that the cut would halve be recognised.
    const text = message.slice(0, shown + 100 * excerptLength);
    const ranges = this.#rangesIn(text).filter(([from]) => from < shown);
    if (ranges.length === 0 && message.length <= shown) return message;
    const parts: string[] = [];
    let end = 0;
    for (const [from, to] of ranges.sort(([a], [b]) => a - b)) {
      if (from > end || parts.length === 0) parts.push(text.slice(end, from), '[redacted]');
      end = Math.max(end, to);
    }
    // `join` makes a flat string. V8 would keep the original text, secrets included, alive behind a
    // slice or a concatenation.
    return [...parts, text.slice(end, shown), message.length > shown ? '…' : ''].join('');
  }

  /** The value, or a copy of it with every text scrubbed and every Secret without its data. */
  redact<T>(value: T): T {
    if (this.#recent.isEmpty) return value;
    return mapTexts(
      value,
      (text) => this.scrub(text),
      (part) => (isSecretObject(part) ? withoutData(part) : undefined),
    );
  }

  /**
   * Scrubs what was thrown. An error is changed in place, with its causes, because a copy would
   * lack the private fields of its class.
   */
  redactError<T>(thrown: T, depth = 0): T {
    if (this.#recent.isEmpty) return thrown;
    if (!(thrown instanceof Error) || Object.isFrozen(thrown)) return this.redact(thrown);
    const nested = (it: unknown): unknown => (depth < 20 ? this.redactError(it, depth + 1) : it);
    const replace = (name: string, change: (it: unknown) => unknown): void => {
      const before: unknown = Reflect.get(thrown, name);
      const value = change(before);
      if (value !== before) Reflect.defineProperty(thrown, name, { value, writable: true });
    };
    for (const name of ['stack', 'message', 'causes']) replace(name, (it) => this.redact(it));
    replace('cause', nested);
    if (thrown instanceof AggregateError) replace('errors', () => thrown.errors.map(nested));
    return thrown;
  }

  /** A logger that gives `log` nothing but what has been redacted. */
  logger(log: Logger): Logger {
    const method = (level: Exclude<keyof Logger, 'child'>): LogMethod =>
      log[level] === ignore
        ? ignore
        : (...args: unknown[]) => void Reflect.apply(log[level], log, this.redact(args));
    return {
      debug: method('debug'),
      info: method('info'),
      warn: method('warn'),
      error: method('error'),
      child: (fields) => {
        const names = Object.entries(fields).filter(([name]) => identifying.test(name));
        return this.logger(log.child({ ...this.redact(fields), ...Object.fromEntries(names) }));
      },
    };
  }

  #add(secret: unknown): void {
    this.#recent.add(secret);
    if (this.#readEarlier) (this.#own ??= new Set()).add(secret);
  }

  #rangesIn(text: string): Range[] {
    const whole = this.#recent.rangesIn(text);
    // The runtime's own redactor serves only the log and spans, which no tenant reads.
    if (!this.#readEarlier) return [...whole, ...this.#recent.excerptsIn(text)];
    const secrets = new Set([...(this.#own ?? []), ...this.#readEarlier()]);
    if (secrets.size === 0) return whole;
    const values = [...secrets].flatMap((secret) => valuesOf(secret));
    return [...whole, ...rangesOf(text, values)];
  }
}

function nothing(): readonly unknown[] {
  return [];
}
