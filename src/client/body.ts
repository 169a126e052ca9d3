import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { parseJson } from '../objects/json.js';
import { codeOf, KubeloopError } from '../support/errors.js';
import { formatSize } from '../support/size.js';
import { isProtobufType } from './formats.js';
import { Interrupted, type HttpResponse } from './transport/types.js';

/** Just under the longest string that Node can hold. A page of 500 objects is far smaller. */
const maxBodyBytes = 500 * 2 ** 20;

/** The server answered, with more than may be read. */
export class ReplyTooLarge extends KubeloopError {}

/** A reply's whole body: parsed if it is JSON, bytes if it is protobuf that was asked for, else text. */
export async function readBody(
  response: HttpResponse,
  maxBytes = maxBodyBytes,
  acceptsProtobuf = false,
): Promise<unknown> {
  const limit = Math.min(maxBytes, maxBodyBytes);
  let bytes = await readBytes(response, limit);
  if (response.headers['content-encoding'] === 'gzip') {
    bytes = await promisify(gunzip)(bytes, { maxOutputLength: limit }).catch((error: unknown) => {
      throw codeOf(error) === 'ERR_BUFFER_TOO_LARGE' ? tooLarge(limit) : error;
    });
  }
  if (acceptsProtobuf && isProtobufType(response.headers['content-type'])) return bytes;
  const text = bytes.toString();
  if (text === '' || !response.headers['content-type']?.includes('json')) return text;
  try {
    return parseJson(text);
  } catch {
    if (response.status >= 400) return text;
    // The parser's own message quotes the text, which may be a Secret.
    throw new Interrupted('the reply was cut short or is not JSON');
  }
}

function tooLarge(limit: number): Error {
  const fix = limit < maxBodyBytes ? ", or raise the member's sizeLimit" : '';
  return new ReplyTooLarge(`the reply is over ${formatSize(limit)}; ask for fewer objects${fix}`);
}

function readBytes({ body }: HttpResponse, limit: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const interrupted = (): void => {
      if (!body.readableEnded) reject(new Interrupted('the connection was lost during the reply'));
    };
    // An empty body can end before anyone has read from it.
    if (body.readableEnded) return resolve(Buffer.alloc(0));
    if (body.destroyed) return interrupted();
    body.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      size += chunk.length;
      if (size <= limit) return;
      reject(tooLarge(limit));
      body.destroy();
    });
    body.once('error', () => reject(new Interrupted('the connection was lost during the reply')));
    body.once('end', () => resolve(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks, size)));
    body.once('close', interrupted);
  });
}
