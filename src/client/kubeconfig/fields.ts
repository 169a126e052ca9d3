import { KubeloopError } from '../../support/errors.js';
import { printable } from '../../support/log.js';

export function kubeconfigError(source: string, problem: string): KubeloopError {
  return new KubeloopError(printable(`cannot use the kubeconfig ${source}: ${problem}`));
}

/**
 * Typed reads from one mapping of a kubeconfig. Null and `""` count as absent. Errors give a
 * field's path and never its value, which may be a secret.
 */
export class Fields {
  readonly #values: Readonly<Record<string, unknown>>;
  readonly #source: string;
  readonly #path: string;

  constructor(value: unknown, source: string, path = '') {
    if (typeof (value ?? {}) !== 'object' || Array.isArray(value)) {
      throw kubeconfigError(source, `${path || 'its content'} must be a mapping of fields`);
    }
    this.#values = (value ?? {}) as Record<string, unknown>;
    this.#source = source;
    this.#path = path;
  }

  get names(): string[] {
    return Object.keys(this.#values);
  }

  error(name: string, problem: string): KubeloopError {
    return kubeconfigError(this.#source, `${this.#pathOf(name)} ${problem}`);
  }

  raw(name: string): unknown {
    return this.#values[name] ?? undefined;
  }

  text(name: string): string | undefined {
    const value = this.raw(name);
    if (value === undefined || typeof value === 'string') return value || undefined;
    throw this.error(name, 'must be a string; put it in quotes');
  }

  flag(name: string): boolean | undefined {
    const value = this.raw(name);
    if (value === undefined || typeof value === 'boolean') return value || undefined;
    throw this.error(name, 'must be true or false, without quotes');
  }

  base64(name: string): string | undefined {
    const value = this.text(name)?.trim();
    if (!value) return undefined;
    // The decoder skips white space.
    if (/^[A-Za-z0-9+/][A-Za-z0-9+/\s]*(?:=\s*){0,2}$/.test(value))
      return Buffer.from(value, 'base64').toString();
    throw this.error(name, 'is not base64; give it the output of `base64 -w0` for the PEM file');
  }

  texts(name: string): string[] | undefined {
    const items = this.#list(name);
    if (items.every((item) => typeof item === 'string')) return items.length ? items : undefined;
    throw this.error(name, 'must hold only strings; put each item in quotes');
  }

  mapping(name: string): Fields {
    return new Fields(this.raw(name), this.#source, this.#pathOf(name));
  }

  mappings(name: string): Fields[] {
    return this.#list(name).map(
      (item, index) => new Fields(item, this.#source, `${this.#pathOf(name)}[${index}]`),
    );
  }

  #list(name: string): unknown[] {
    const value = this.raw(name) ?? [];
    if (Array.isArray(value)) return value;
    throw this.error(name, 'must be a list');
  }

  #pathOf(name: string): string {
    return this.#path ? `${this.#path}.${name}` : name;
  }
}
