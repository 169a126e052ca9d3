/** What has been started, to be stopped in reverse order. Each step gets the arguments of `run`. */
export class Teardown<Args extends readonly unknown[] = []> {
  readonly #steps: ((...args: Args) => unknown)[] = [];
  readonly #failed: ((error: unknown) => void) | undefined;

  /** With `failed`, a step's error goes there. Without, `run` rejects with the last one. */
  constructor(failed?: (error: unknown) => void) {
    this.#failed = failed;
  }

  add(step: (...args: Args) => unknown): void {
    this.#steps.push(step);
  }

  /** A step to take after all the others, whenever they were added. */
  atEnd(step: (...args: Args) => unknown): void {
    this.#steps.unshift(step);
  }

  /** Takes every step, even after one has failed. */
  async run(...args: Args): Promise<void> {
    const step = this.#steps.pop();
    if (!step) return;
    try {
      await step(...args);
    } catch (error) {
      if (!this.#failed) throw error;
      this.#failed(error);
    } finally {
      await this.run(...args);
    }
  }
}
