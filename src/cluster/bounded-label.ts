const maxValues = 100;

/** Limits a metric label to 100 values. All further values are reported as one. */
export class BoundedLabel {
  readonly #values = new Set<string>();

  of(value: string): string {
    if (this.#values.size < maxValues) this.#values.add(value);
    return this.#values.has(value) ? value : 'exceeded_cardinality_limit';
  }

  /** Frees the value's slot for another. */
  forget(value: string): void {
    this.#values.delete(value);
  }
}
