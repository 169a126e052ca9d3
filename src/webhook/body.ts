import type { IncomingMessage } from 'node:http';
import { deepFreeze, isRecord, parseJson, type Fields } from '../objects/json.js';
import { KubeloopError } from '../support/errors.js';
import { formatSize } from '../support/size.js';

/** A request that is not a review that can be answered. */
export class BadReview extends KubeloopError {
  readonly code: number;

  constructor(message: string, code = 400) {
    super(message);
    this.code = code;
  }
}

/** The frozen JSON object in a request's body, which must be smaller than `limit` bytes. */
export async function readReview(request: IncomingMessage, limit: number): Promise<Fields> {
  const bytes = await readBytes(request, limit);
  if (bytes.length === 0) throw new BadReview('the request has no body');
  if (!/^application\/json\s*(;|$)/i.test(request.headers['content-type'] ?? '')) {
    throw new BadReview('the Content-Type must be application/json');
  }
  let review: unknown;
  try {
    review = deepFreeze(parseJson(bytes.toString()));
  } catch {
    // The parser's own message quotes the body, which may be a Secret.
    throw new BadReview('the body is not JSON, or nests too deeply');
  }
  if (!isRecord(review)) throw new BadReview('the body is not a JSON object');
  return review;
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
    request.on('end', () => resolve(Buffer.concat(chunks)));
    request.on('error', () => reject(new BadReview('the body was cut short')));
    if (Number(request.headers['content-length']) >= limit) refuse();
  });
}
