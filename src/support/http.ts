import type { IncomingMessage, RequestListener } from 'node:http';
import { messageOf } from './errors.js';

export interface TextReply {
  readonly status: number;
  readonly body: string;
  readonly headers?: Readonly<Record<string, string>>;
}

export interface TextRequest {
  readonly method: string;
  readonly path: string;
  readonly query: URLSearchParams;
  readonly headers: IncomingMessage['headers'];
}

export const notFound: TextReply = { status: 404, body: '404 page not found\n' };

/** A listener for endpoints that answer in plain text. A throw becomes a 500. */
export function answerWith(answer: (request: TextRequest) => Promise<TextReply>): RequestListener {
  return ({ method = 'GET', url = '', headers }, response) => {
    const [path = '', ...query] = url.split('?');
    void answer({ method, path, query: new URLSearchParams(query.join('?')), headers })
      .catch(internalError)
      .then((reply) => {
        response.writeHead(reply.status, {
          'content-type': 'text/plain; charset=utf-8',
          'content-length': Buffer.byteLength(reply.body),
          'x-content-type-options': 'nosniff',
          ...reply.headers,
        });
        response.end(reply.body);
      });
  };
}

export function internalError(error: unknown): TextReply {
  return { status: 500, body: `internal server error: ${messageOf(error)}\n` };
}
