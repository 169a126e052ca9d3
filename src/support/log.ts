import { styleText } from 'node:util';
import { errorTextOf } from './error-text.js';
import { bounded, KubeloopError, messageOf } from './errors.js';

export type LogLevel = 'debug' | 'info' | 'warn' | 'error';
export type LogFields = Readonly<Record<string, unknown>>;

export interface LogMethod {
  (message: string): void;
  (fields: LogFields, message: string): void;
}

/** A structured logger. A pino logger fits. */
export interface Logger extends Readonly<Record<LogLevel, LogMethod>> {
  child(fields: LogFields): Logger;
}

export interface LoggerOptions {
  /** Default `info`. */
  readonly level?: LogLevel | 'silent';
  /** Default: `text` on a terminal, `json` elsewhere. */
  readonly format?: 'json' | 'text';
  /** Default: standard error. */
  readonly output?: { write(line: string): unknown; readonly isTTY?: boolean };
}

export const logLevels = ['debug', 'info', 'warn', 'error', 'silent'] as const;
const colours = { debug: 'gray', info: 'cyan', warn: 'yellow', error: 'red' } as const;

/** The method of a level that is turned off, for which nothing need be prepared. */
export const ignore: LogMethod = () => {};

/**
 * A logger that writes one line for each entry, as JSON or as text. A Secret in the fields is
 * logged without its data.
 *
 * @example
 * ```ts
 * import { createLogger } from 'kubeloop';
 *
 * const log = createLogger({ level: 'debug' }).child({ cluster: 'east' });
 * log.info({ replicas: 3 }, 'scaled');
 * ```
 */
export function createLogger(options: LoggerOptions = {}): Logger {
  const { level: threshold = 'info', output = process.stderr } = options;
  const text = (options.format ?? (output.isTTY ? 'text' : 'json')) === 'text';
  const coloured = Boolean(output.isTTY) && !process.env.NO_COLOR;

  const withFields = (bound: LogFields): Logger => {
    const method = (level: LogLevel): LogMethod => {
      if (logLevels.indexOf(level) < logLevels.indexOf(threshold)) return ignore;
      return (first: LogFields | string, second?: LogFields | string) => {
        const [message, own] = typeof first === 'string' ? [first, second] : [second, first];
        const fields: Record<string, unknown> = {
          ...bound,
          ...(typeof own === 'object' ? redacted(own) : {}),
        };
        for (const name of ['error', 'stack'])
          if (typeof fields[name] === 'string') fields[name] = bounded(fields[name]);
        const msg = typeof message === 'string' ? message : '';
        output.write(text ? textLine(level, msg, fields, coloured) : jsonLine(level, msg, fields));
      };
    };
    return {
      debug: method('debug'),
      info: method('info'),
      warn: method('warn'),
      error: method('error'),
      child: (fields) => withFields({ ...bound, ...redacted(fields) }),
    };
  };
  return withFields({});
}

/** Log fields for a failure: a stack only where it points at a bug. */
export function errorFields(error: unknown): LogFields {
  const explained = error instanceof KubeloopError || !(error instanceof Error);
  const text = errorTextOf(error);
  return explained ? { error: text } : { error: text, stack: error.stack };
}

/** Makes control characters visible, so that text from a cluster cannot drive a terminal. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (character) =>
    character === '\n' ? '\\n' : `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

function jsonLine(level: LogLevel, msg: string, fields: LogFields): string {
  const head = { level, time: new Date().toISOString(), msg };
  const pairs = Object.entries({ ...head, ...fields, ...head })
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${JSON.stringify(name)}:${toJson(value)}`);
  return `{${pairs.join(',')}}\n`;
}

function textLine(level: LogLevel, msg: string, fields: LogFields, coloured: boolean): string {
  const paint = (colour: Parameters<typeof styleText>[0], part: string): string =>
    coloured ? styleText(colour, part, { validateStream: false }) : part;
  const { stack, ...rest } = fields;
  const pairs = Object.entries(rest)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => {
      const shown = typeof value === 'string' && /^[^\s"]+$/.test(value) ? value : toJson(value);
      return ` ${paint('gray', `${printable(name)}=`)}${printable(shown)}`;
    });
  const frames = typeof stack === 'string' ? (stack.match(/^ +at .*$/gm) ?? []) : [];
  const head = `${paint('gray', new Date().toTimeString().slice(0, 8))} ${paint(colours[level], level.toUpperCase().padEnd(5))}`;
  return `${[`${head} ${printable(msg)}${pairs.join('')}`, ...frames.map(printable)].join('\n')}\n`;
}

function toJson(value: unknown): string {
  try {
    return JSON.stringify(value, loggable) ?? 'null';
  } catch {
    return '"[not printable]"';
  }
}

function loggable(_name: string, value: unknown): unknown {
  if (typeof value === 'bigint') return value.toString();
  if (value instanceof Error) return bounded(messageOf(value));
  return redacted(value);
}

function redacted<T>(value: T): T | LogFields {
  return isSecretObject(value) ? withoutData(value) : value;
}

interface SecretObject {
  readonly kind: 'Secret';
  readonly metadata: { readonly name?: unknown; readonly namespace?: unknown };
}

export function isSecretObject(value: unknown): value is SecretObject {
  const object = value as Partial<SecretObject> | undefined;
  return object?.kind === 'Secret' && Boolean(object.metadata);
}

export function withoutData({ metadata: { namespace, name } }: SecretObject): LogFields {
  return { kind: 'Secret', metadata: { namespace, name }, data: '[redacted]' };
}
