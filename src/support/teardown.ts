/** What has been started, to be stopped in reverse. */
export class Teardown {
  readonly #steps: (() => unknown)[] = [];

  add(step: () => unknown): void {
    this.#steps.push(step);
  }

  /** A step to take after all the others, whenever they were added. */
  atEnd(step: () => unknown): void {
    this.#steps.unshift(step);
  }

  /** Takes every step, even after one has failed. */
  async run(): Promise<void> {
    const step = this.#steps.pop();
    if (!step) return;
    try {
      await step();
    } finally {
      await this.run();
    }
  }
}
