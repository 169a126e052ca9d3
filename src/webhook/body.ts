import type { IncomingMessage } from 'node:http';
import { deepFreeze, field, isRecord, parseJson, type Fields } from '../objects/json.js';
import { formatKey } from '../objects/types.js';
import { KubeloopError, shorten } from '../support/errors.js';
import { formatSize } from '../support/size.js';
import { outlineJson, Part, type Size } from './json-outline.js';

/** A request that is not a review that can be answered. */
export class BadReview extends KubeloopError {
  readonly code: number;

  constructor(message: string, code = 400) {
    super(message);
    this.code = code;
  }
}

/** A review whose large parts are still bytes, which take no room in the heap. */
export interface Review {
  readonly bytes: Buffer;
  /** Its first levels. Each list or mapping below them is a `Part`. */
  readonly outline: Fields;
  readonly size: Size;
}

export interface ReviewLimits {
  /** The body must be smaller. */
  readonly bytes: number;
  /** How many levels the outline has. */
  readonly levels: number;
}

// For what is parsed at one time: two objects of the API server's largest size, and room for the rest.
export const maxParsedBytes = 7 * 2 ** 20;
export const maxParsedValues = 500_000;
/** The code that copies and compares objects recurses, and the stack holds about three times this. */
const maxDepth = 1000;

/** The JSON object in a request's body. Throws a `BadReview`. */
export async function readReview(request: IncomingMessage, limits: ReviewLimits): Promise<Review> {
  const bytes = await readBytes(request, limits.bytes);
  if (bytes.length === 0) throw new BadReview('the request has no body');
  if (!/^application\/json\s*(;|$)/i.test(request.headers['content-type'] ?? '')) {
    throw new BadReview('the Content-Type must be application/json');
  }
  const { outline, size } = outlined(bytes, limits.levels, 'the body');
  if (!isRecord(outline)) throw new BadReview('the body is not a JSON object');
  return { bytes, outline, size };
}

/** The frozen value of a review, or of a part of one. `subject` names it in a `BadReview`. */
export function parseWhole(bytes: Buffer, size: Size, subject: () => string): Fields {
  checkSize(size, subject);
  return deepFreeze(asJson(() => parseJson(bytes.toString()))) as Fields;
}

export function checkSize({ bytes, values, depth }: Size, subject: () => string): void {
  if (depth > maxDepth) throw new BadReview(`${subject()} nests more than ${maxDepth} levels deep`);
  if (values > maxParsedValues)
    throw new BadReview(`${subject()} has more than ${maxParsedValues} values`, 413);
  if (bytes >= maxParsedBytes)
    throw new BadReview(`${subject()} must be smaller than ${formatSize(maxParsedBytes)}`, 413);
}

/** Such as `ConfigMap shop/settings`, for an object that may be too large to parse. */
export function describeObject(bytes: Buffer): string {
  try {
    const { outline } = outlined(bytes, 1, 'an object');
    const part = field(outline, 'metadata');
    const metadata = part instanceof Part && outlined(part.in(bytes), 1, 'its metadata').outline;
    const [kind, namespace, name] = [
      field(outline, 'kind'),
      field(metadata, 'namespace'),
      field(metadata, 'name'),
    ].map((text) => (typeof text === 'string' ? shorten(text, 253) : undefined));
    return kind ? `${kind} ${formatKey({ namespace, name: name ?? 'with no name' })}` : 'an object';
  } catch {
    return 'an object';
  }
}

function outlined(
  bytes: Buffer,
  levels: number,
  subject: string,
): { outline: unknown; size: Size } {
  const { size, kept, parse } = outlineJson(bytes, levels, maxParsedValues);
  checkSize(kept, () => subject);
  return { outline: asJson(parse), size };
}

function asJson(parse: () => unknown): unknown {
  try {
    return parse();
  } catch {
    // The parser's own message quotes the body, which may be a Secret.
    throw new BadReview('the body is not JSON');
  }
}

function readBytes(request: IncomingMessage, limit: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const refuse = (): void => {
      // The rest is read and dropped: a client that is still sending would not see the reply.
      request.off('data', collect).resume();
      chunks.length = 0;
      reject(new BadReview(`the body must be smaller than ${formatSize(limit)}`, 413));
    };
    const collect = (chunk: Buffer): void => {
      chunks.push(chunk);
      size += chunk.length;
      if (size >= limit) refuse();
    };
    request.on('data', collect);
    request.on('end', () => resolve(Buffer.concat(chunks.splice(0))));
    request.on('error', () => reject(new BadReview('the body was cut short')));
    if (Number(request.headers['content-length']) >= limit) refuse();
  });
}
