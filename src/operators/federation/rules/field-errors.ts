import { KubeloopError, stringifyJson } from '../../../index.js';

export const switches = ['Enabled', 'Disabled'];

const label = '[a-z0-9](?:[-a-z0-9]*[a-z0-9])?';
const subdomain = new RegExp(`^${label}(?:\\.${label})*$`);

export function isSubdomain(text: string): boolean {
  return text.length <= 253 && subdomain.test(text);
}

/** Collects what is wrong with an object, in the words that the API server uses for fields. */
export class FieldErrors {
  readonly #found: string[] = [];

  add(path: string, problem: string): void {
    this.#found.push(`${path}: ${problem}`);
  }

  /** Adds an error if the value is absent. Returns whether it is present. */
  required<T>(path: string, value: T | undefined | null): value is T {
    const isAbsent = value === undefined || value === null || value === '';
    if (isAbsent) this.add(path, 'Required value');
    return !isAbsent;
  }

  check(holds: boolean, path: string, value: unknown, rule: string): void {
    if (!holds) this.add(path, `Invalid value: ${stringifyJson(value)}: ${rule}`);
  }

  oneOf(path: string, value: string | undefined, choices: readonly string[]): void {
    if (!this.required(path, value) || choices.includes(value)) return;
    const supported = choices.map((it) => `"${it}"`).join(', ');
    this.add(path, `Unsupported value: ${stringifyJson(value)}: supported values: ${supported}`);
  }

  /** Adds an error if a field that we cannot carry out is set. */
  unsupported(path: string, value: unknown, fix: string): void {
    if (value) this.add(path, `Forbidden: kubeloop does not support it; ${fix}`);
  }

  throwIfAny(subject: string): void {
    if (this.#found.length > 0)
      throw new KubeloopError(`${subject} is invalid: ${this.#found.join('; ')}`);
  }
}
