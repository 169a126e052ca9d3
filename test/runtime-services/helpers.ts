import { request as plainRequest } from 'node:http';
import { request as tlsRequest } from 'node:https';
import { createLogger } from '../../src/support/log.js';

/** A logger that keeps its lines. */
export function recordingLog() {
  const lines: Record<string, string>[] = [];
  const output = { write: (line: string) => lines.push(JSON.parse(line)) };
  const log = createLogger({ level: 'debug', format: 'json', output });
  return { log, lines, find: (start: string) => lines.filter(({ msg }) => msg!.startsWith(start)) };
}

/** A GET on a connection of its own. Any certificate is accepted, and its name is reported. */
export function get(url: string, headers: Record<string, string> = {}) {
  const request = url.startsWith('https') ? tlsRequest : plainRequest;
  return new Promise<{ status?: number; body: string; type?: string; subject?: string }>(
    (resolve, reject) => {
      request(url, { headers, agent: false, rejectUnauthorized: false }, (response) => {
        const subject = response.socket['getPeerCertificate']?.().subject.CN;
        const { statusCode: status, headers } = response;
        response.toArray().then((chunks) => {
          const body = Buffer.concat(chunks).toString();
          resolve({ status, body, type: headers['content-type'], subject });
        }, reject);
      })
        .on('error', reject)
        .end();
    },
  );
}

/** The value of the series with this name and at least these labels. */
export function sample(text: string, name: string, labels: Record<string, string> = {}) {
  const line = text
    .split('\n')
    .filter((line) => line.startsWith(`${name}{`) || line.startsWith(`${name} `))
    .find((line) => Object.entries(labels).every(([k, v]) => line.includes(`${k}="${v}"`)));
  return line === undefined ? undefined : Number(line.split(' ').at(-1));
}

export const never = new AbortController().signal;
