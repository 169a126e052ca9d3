import type { IncomingMessage } from 'node:http';
import { parseJson } from '../../../objects/json.js';
import { messageOf } from '../../../support/errors.js';
import { badRequest, StatusError, tooLarge } from '../model/status.js';
import { readProtobuf } from './protobuf.js';

const maxBytes = 3 * 1024 * 1024;
const maxNestingDepth = 200;

/** A request whose body has arrived. */
export interface Request {
  readonly method: string;
  /** The decoded segments of the path. */
  readonly path: readonly string[];
  readonly query: URLSearchParams;
  readonly headers: IncomingMessage['headers'];
  readonly body: Buffer;
}

export async function receive(incoming: IncomingMessage, url: string): Promise<Request> {
  const chunks: Buffer[] = [];
  let size = 0;
  await new Promise((resolve, reject) => {
    incoming.on('end', resolve).on('error', reject);
    incoming.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= maxBytes) chunks.push(chunk);
      else reject(tooLarge(`limit is ${maxBytes}`));
    });
  });
  const [, path = '', query] = /^([^?]*)\??(.*)$/s.exec(url)!;
  return {
    method: incoming.method!,
    path: path.split('/').filter(Boolean).map(decodeSegment),
    query: new URLSearchParams(query),
    headers: incoming.headers,
    body: Buffer.concat(chunks),
  };
}

function decodeSegment(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    throw badRequest('the path has a malformed escape');
  }
}

export function mediaTypeOf({ headers }: Request): string {
  return headers['content-type']?.split(';')[0]!.trim() || 'application/json';
}

export function unsupportedMediaType(accepted: readonly string[]): StatusError {
  const message = `the body of the request was in an unknown format - accepted media types include: ${accepted.join(', ')}`;
  return new StatusError(415, 'UnsupportedMediaType', message);
}

/** The value in a body that holds an object or options. */
export async function readObject(request: Request): Promise<unknown> {
  const isProtobuf = mediaTypeOf(request) === 'application/vnd.kubernetes.protobuf';
  const object = isProtobuf && request.method === 'POST' && readProtobuf(request.body);
  if (object) return object;
  const accepted = ['application/json', 'application/yaml'];
  if (!accepted.includes(mediaTypeOf(request))) throw unsupportedMediaType(accepted);
  return readValue(request);
}

export async function readValue(request: Request): Promise<unknown> {
  const text = request.body.toString();
  let value: unknown;
  try {
    value = parseJson(text);
  } catch {
    // The parser's message would quote the body, which may be a secret.
    if (!mediaTypeOf(request).endsWith('yaml')) throw badRequest('the body is not valid JSON');
    value = await readYaml(text);
  }
  if (isTooDeep(value, 0)) throw badRequest(`the body is nested more than ${maxNestingDepth} deep`);
  return value;
}

async function readYaml(text: string): Promise<unknown> {
  const { parseYaml } = await import('../../../objects/yaml.js');
  try {
    return parseYaml(text, 'the body')[0];
  } catch (error) {
    throw badRequest(`error decoding YAML: ${messageOf(error)}`);
  }
}

function isTooDeep(value: unknown, depth: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return (
    depth >= maxNestingDepth || Object.values(value).some((part) => isTooDeep(part, depth + 1))
  );
}
