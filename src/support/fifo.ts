/** First in, first out, in constant time. */
export class Fifo<T> {
  #front: T[] = [];
  #back: T[] = [];

  get size(): number {
    return this.#front.length + this.#back.length;
  }

  push(item: T): void {
    this.#back.push(item);
  }

  take(): T | undefined {
    if (this.#front.length === 0) [this.#front, this.#back] = [this.#back.reverse(), this.#front];
    return this.#front.pop();
  }

  /** Returns an item to the front. */
  putBack(item: T): void {
    this.#front.push(item);
  }
}
