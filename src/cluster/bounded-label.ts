const mostValues = 100;

/** Keeps a metric label to a fixed number of values. The rest share one. */
export class BoundedLabel {
  readonly #values = new Set<string>();

  of(value: string): string {
    if (this.#values.size < mostValues) this.#values.add(value);
    return this.#values.has(value) ? value : 'exceeded_cardinality_limit';
  }

  /** Frees the value's place for another. */
  forget(value: string): void {
    this.#values.delete(value);
  }
}
