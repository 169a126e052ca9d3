import { KubeloopError, quote } from './errors.js';

const nanosecondsIn: Readonly<Record<string, number>> = {
  ns: 1,
  us: 1e3,
  µs: 1e3,
  μs: 1e3,
  ms: 1e6,
  s: 1e9,
  m: 60e9,
  h: 3600e9,
};
const maxLength = 1000;
const term = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h)/gy;

/**
 * Milliseconds from a Go duration string such as `1m30s`.
 *
 * @example
 * ```ts
 * import { parseDuration } from 'kubeloop';
 *
 * parseDuration('1m30s'); // 90000
 * ```
 */
export function parseDuration(text: string): number {
  if (text.length > maxLength)
    throw new KubeloopError(
      `${quote(text)} is not a duration; it has over ${maxLength} characters`,
    );
  const body = text.replace(/^[+-]/, '');
  if (body === '0') return 0;
  const terms = [...body.matchAll(term)];
  if (body === '' || terms.map(([whole]) => whole).join('') !== body) {
    throw new KubeloopError(`"${text}" is not a duration; write it like 500ms, 30s or 1h15m`);
  }
  // Whole nanoseconds, as 1.001 * 1000 is not 1001 in floating point.
  const ns = terms.reduce(
    (sum, [, amount, unit]) => sum + Math.round(Number(amount) * nanosecondsIn[unit!]!),
    0,
  );
  if (ns > 2 ** 63) throw new KubeloopError(`"${text}" is not a duration; the longest is 2562047h`);
  const ms = ns / 1e6;
  return text.startsWith('-') ? -ms : ms;
}

/** A Go duration string, to the millisecond. */
export function formatDuration(ms: number): string {
  const whole = Math.round(ms);
  if (whole < 0) return `-${formatDuration(-whole)}`;
  if (whole < 1000) return whole === 0 ? '0s' : `${whole}ms`;
  const seconds = `${(whole % 60_000) / 1000}s`;
  if (whole < 60_000) return seconds;
  const minutes = `${Math.floor(whole / 60_000) % 60}m${seconds}`;
  return whole < 3_600_000 ? minutes : `${Math.floor(whole / 3_600_000)}h${minutes}`;
}
