/** Chunks that have arrived and have not been taken. Bytes are copied only where they span chunks. */
export class ByteQueue {
  size = 0;
  #chunks: Buffer[] = [];

  push(chunk: Buffer): void {
    if (chunk.length > 0) this.#chunks.push(chunk);
    this.size += chunk.length;
  }

  /** The first bytes, up to `count`. */
  peek(count: number): Buffer {
    const wanted = Math.min(count, this.size);
    const [first = Buffer.alloc(0)] = this.#chunks;
    if (first.length >= wanted) return first.subarray(0, wanted);
    // `concat` would walk all the chunks, each time that one more arrives.
    let needed = 0;
    for (let size = 0; size < wanted;) size += this.#chunks[needed++]!.length;
    return Buffer.concat(this.#chunks.slice(0, needed), wanted);
  }

  take(count: number): Buffer {
    const bytes = this.peek(count);
    this.size -= bytes.length;
    let [left, whole] = [bytes.length, 0];
    while (left > 0 && left >= this.#chunks[whole]!.length) left -= this.#chunks[whole++]!.length;
    this.#chunks.splice(0, whole);
    if (left > 0) this.#chunks[0] = this.#chunks[0]!.subarray(left);
    return bytes;
  }
}
