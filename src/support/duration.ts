import { KubeloopError } from './errors.js';

const units: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
};
const term = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h)/gy;

/** Milliseconds from a Go duration string such as `1m30s`. */
export function parseDuration(text: string): number {
  const body = text.replace(/^[+-]/, '');
  if (body === '0') return 0;
  const terms = [...body.matchAll(term)];
  if (body === '' || terms.map(([whole]) => whole).join('') !== body) {
    throw new KubeloopError(`"${text}" is not a duration; write it like 500ms, 30s or 1h15m`);
  }
  const ms = terms.reduce((sum, [, amount, unit]) => sum + Number(amount) * units[unit!]!, 0);
  return text.startsWith('-') ? -ms : ms;
}

/** A Go duration string, to the millisecond. */
export function formatDuration(ms: number): string {
  if (ms < 0) return `-${formatDuration(-ms)}`;
  const whole = Math.round(ms);
  if (whole < 1000) return whole === 0 ? '0s' : `${whole}ms`;
  const seconds = `${(whole % 60_000) / 1000}s`;
  if (whole < 60_000) return seconds;
  const minutes = `${Math.floor(whole / 60_000) % 60}m${seconds}`;
  return whole < 3_600_000 ? minutes : `${Math.floor(whole / 3_600_000)}h${minutes}`;
}
