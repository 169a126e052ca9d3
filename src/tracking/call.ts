/** The promise of a call through `ctx`. It records whether anyone has awaited it. */
export class Call<T> extends Promise<T> {
  isAwaited = false;

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  /**
   * Settles as `work` does, just after calling `settled`. A failure is never an unhandled
   * rejection.
   */
  static of<T>(
    work: Promise<T>,
    settled: (call: Call<T>, failure?: { error: unknown }) => void,
  ): Call<T> {
    const call: Call<T> = new Call<T>((resolve, reject) => {
      work.then(
        (value) => {
          settled(call);
          resolve(value);
        },
        (error: unknown) => {
          void Promise.prototype.then.call(call, undefined, () => {});
          settled(call, { error });
          reject(error);
        },
      );
    });
    return call;
  }

  // oxlint-disable-next-line unicorn/no-thenable -- it is a promise
  override then<A = T, B = never>(
    fulfilled?: ((value: T) => A | PromiseLike<A>) | null,
    rejected?: ((reason: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isAwaited = true;
    return super.then(fulfilled, rejected);
  }
}
