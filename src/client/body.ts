import { promisify } from 'node:util';
import { gunzip } from 'node:zlib';
import { parseJson } from '../objects/json.js';
import { KubeloopError } from '../support/errors.js';
import { Interrupted, type HttpResponse } from './transport/types.js';

/** Just under the longest string that Node can hold. A page of 500 objects is far smaller. */
const largestBody = 500 * 2 ** 20;

/** A reply's whole body: parsed if it is JSON, else text. */
export async function readBody(response: HttpResponse): Promise<unknown> {
  let bytes = await readBytes(response);
  if (response.headers['content-encoding'] === 'gzip') {
    bytes = await promisify(gunzip)(bytes, { maxOutputLength: largestBody });
  }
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

function readBytes({ body }: HttpResponse): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    const interrupted = (): void => {
      if (!body.readableEnded) reject(new Interrupted('the connection was lost during the reply'));
    };
    if (body.destroyed) return interrupted();
    body.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      size += chunk.length;
      if (size <= largestBody) return;
      reject(new KubeloopError('the reply is over 500 MiB; ask for smaller pages'));
      body.destroy();
    });
    body.once('error', () => reject(new Interrupted('the connection was lost during the reply')));
    body.once('end', () => resolve(chunks.length === 1 ? chunks[0]! : Buffer.concat(chunks, size)));
    body.once('close', interrupted);
  });
}
