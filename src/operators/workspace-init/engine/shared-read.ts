/** How long a read may be delayed, so that more callers can share it. */
const maxWaitMs = 200;

interface Batch<T> {
  size: number;
  readonly result: Promise<T>;
  start(): void;
}

/** One read for many callers. Each gets the result of a read that started after it asked. */
export class SharedRead<T> {
  #preparing = 0;
  #batch: Batch<T> | undefined;

  /** Runs the work that comes before `ask`, so that others know that one more caller is on its way. */
  async prepare<R>(work: () => Promise<R>): Promise<R> {
    this.#preparing++;
    try {
      return await work();
    } finally {
      this.#preparing--;
    }
  }

  /** The read starts once twice as many callers are waiting as are still in `prepare`. A lone caller never waits. */
  async ask(read: () => Promise<T>): Promise<T> {
    const isFirst = !this.#batch;
    const batch = (this.#batch ??= this.#open(read));
    if (++batch.size >= 2 * this.#preparing) batch.start();
    // The first caller's read may have failed for a reason of its own, such as its run's end.
    return isFirst ? batch.result : batch.result.catch(read);
  }

  #open(read: () => Promise<T>): Batch<T> {
    let settle: (result: Promise<T>) => void;
    const result = new Promise<T>((resolve) => (settle = resolve));
    const start = (): void => {
      clearTimeout(timer);
      this.#batch = undefined;
      settle(read());
    };
    const timer = setTimeout(start, maxWaitMs);
    return { size: 0, result, start };
  }
}
