import type { Bytes } from './bytes.js';

/** libzstd's streaming interface, compiled to WebAssembly. Pointers are offsets into `memory`. */
interface Libzstd {
  readonly memory: { readonly buffer: ArrayBuffer };
  malloc(size: number): number;
  free(pointer: number): void;
  ZSTD_createDCtx(): number;
  ZSTD_freeDCtx(context: number): void;
  /** 0 at the end of a frame, above 0 within one, and below 0 for an error. */
  ZSTD_decompressStream(context: number, output: number, input: number): number;
}

const bufferSize = 2 ** 17;
/** By their numbers in `zstd_errors.h`. */
const causes: Readonly<Record<number, string>> = {
  10: 'something else follows it',
  16: 'it needs a window of more than 128 MiB; compress it with --long=27 at most',
  22: 'its checksum is wrong',
  32: 'it needs a dictionary',
};

let loaded: Promise<Libzstd> | undefined;

/** The package's own wrapper ignores libzstd's errors and then loops for ever, so only its binary is used. */
async function load(): Promise<Libzstd> {
  const { ZSTDDecoder } = await import('zstddec/stream');
  let library: Libzstd | undefined;
  const loader = new ZSTDDecoder();
  const adopt = loader['_init'].bind(loader);
  loader['_init'] = (result: { instance: { exports: unknown } }) => {
    adopt(result as never);
    library = result.instance.exports as Libzstd;
  };
  await loader.init();
  return library!;
}

/** Decodes any number of frames, and verifies the checksums that they have. */
export async function* unzstd(bytes: Bytes): Bytes {
  const zstd = await (loaded ??= load());
  const context = zstd.ZSTD_createDCtx();
  // Two structs of {data, size, position}, and the two buffers that they describe.
  const input = zstd.malloc(24 + 2 * bufferSize);
  const [output, inData, outData] = [input + 12, input + 24, input + 24 + bufferSize];
  // A view is detached whenever the memory grows, so none is kept.
  const struct = (at: number) => new Uint32Array(zstd.memory.buffer, at, 3);
  let isWithinFrame = false;
  try {
    for await (const chunk of bytes) {
      for (let at = 0; at < chunk.length; at += bufferSize) {
        const part = chunk.subarray(at, at + bufferSize);
        new Uint8Array(zstd.memory.buffer).set(part, inData);
        struct(input).set([inData, part.length, 0]);
        for (let hasMore = true; hasMore;) {
          struct(output).set([outData, bufferSize, 0]);
          const result = zstd.ZSTD_decompressStream(context, output, input);
          if (result < 0) throw new Error(causes[-result] ?? 'it is corrupt');
          isWithinFrame = result > 0;
          const length = struct(output)[2]!;
          hasMore = struct(input)[2]! < part.length || (isWithinFrame && length === bufferSize);
          if (length > 0) yield Buffer.from(zstd.memory.buffer.slice(outData, outData + length));
        }
      }
    }
  } finally {
    zstd.free(input);
    zstd.ZSTD_freeDCtx(context);
  }
  if (isWithinFrame) throw new Error('it is cut short');
}
