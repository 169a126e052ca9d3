import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { ClusterEnv } from '../../cluster/cluster.js';
import { answerWith, notFound, type TextReply, type TextRequest } from '../../support/http.js';
import { closeServer, listen } from '../../support/listen.js';
import type { Logger } from '../../support/log.js';
import type { RecorderOf } from '../run-recorder.js';
import {
  defaultInspectorAddress,
  hostOf,
  isLoopback,
  isOwnHost,
  type InspectOptions,
} from './address.js';
import { answer } from './answer.js';
import { WarningEvents } from './events.js';
import { History } from './history.js';
import type { InspectedOperator, Observed } from './inspected-operator.js';
import { identityOf } from './mentions.js';
import { overviewOf } from './overview.js';
import { Recorder } from './recorder.js';

/** How a runtime tells the inspector what it does. */
export interface Membership {
  readonly recorderOf: RecorderOf;
  readonly onEvent: ClusterEnv['onEvent'];
  leave(this: void): void;
}

export interface Inspector {
  /** Such as `http://127.0.0.1:8082`. */
  readonly url: string;
  /** Shows an operator until it leaves. */
  join(name: string, runtime: Observed): Membership;
  close(): Promise<void>;
}

const pageTypes: Readonly<Record<string, string>> = {
  html: 'text/html',
  css: 'text/css',
  js: 'text/javascript',
  svg: 'image/svg+xml',
};

const guardHeaders = {
  'cache-control': 'no-store',
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'no-referrer',
};

/** Serves the page, and what it and `kubeloop explain` ask. Nothing that it serves changes anything. */
export async function startInspector({
  address = defaultInspectorAddress,
  log,
}: InspectOptions & { readonly log: Logger }): Promise<Inspector> {
  const operators = new Set<InspectedOperator>();
  const server = createServer(
    answerWith(async (request) => {
      const reply = refusalOf(request, address) ?? (await route(request, [...operators]));
      return { ...reply, headers: { ...guardHeaders, ...reply.headers } };
    }),
  );
  const bound = await listen(server, address, 'the inspector');
  const url = `http://${bound.replace(/^(\[::\]|0\.0\.0\.0):/, '127.0.0.1:')}`;
  log.info({ url }, 'serving the inspector');
  if (!isLoopback(hostOf(bound)))
    log.warn(
      { addr: bound },
      'the inspector asks for no password: whoever reaches it sees the names of objects, and errors',
    );
  return {
    url,
    join(name, runtime) {
      const history = new History();
      const operator = { name, runtime, history, events: new WarningEvents() };
      operators.add(operator);
      return {
        recorderOf: (run) =>
          new Recorder(run, (report) =>
            history.add(identityOf(name, run.spec, run.keyState.key), report, Date.now()),
          ),
        onEvent: (cluster, series) => operator.events.add(cluster, series),
        leave: () => void operators.delete(operator),
      };
    },
    close: () => closeServer(server, AbortSignal.abort()),
  };
}

function refusalOf({ method, headers }: TextRequest, address: string): TextReply | undefined {
  if (!isOwnHost(headers.host, address))
    return {
      status: 403,
      body: 'the Host header names another server; use the address that the log gives\n',
    };
  if (method === 'GET' || method === 'HEAD') return undefined;
  return { status: 405, body: 'the inspector is read-only\n', headers: { allow: 'GET, HEAD' } };
}

async function route(
  { path, query }: TextRequest,
  operators: readonly InspectedOperator[],
): Promise<TextReply> {
  const given = (name: string): string | undefined => query.get(name) ?? undefined;
  const limit = (name: string): number => Number(given(name)) || 0;
  if (path === '/api/overview') {
    const limits = { objects: limit('objects'), runs: limit('runs'), clusters: limit('clusters') };
    const question = { filter: given('filter') ?? '', onlyFailing: query.has('failing'), limits };
    return json(overviewOf(operators, question));
  }
  if (path !== '/api/explain') return pageFile(path === '/' ? '/index.html' : path);
  return json(
    await answer(operators, {
      kind: given('kind') ?? '',
      name: given('name') ?? '',
      namespace: given('namespace'),
      cluster: given('cluster'),
      controller: given('controller'),
      allReaders: query.has('allReaders'),
      limit: limit('limit'),
    }),
  );
}

function json(value: unknown): TextReply {
  return typed('application/json', JSON.stringify(value));
}

async function pageFile(path: string): Promise<TextReply> {
  const [, extension] = /^\/[a-z-]+\.(html|css|js|svg)$/.exec(path) ?? [];
  if (!extension) return notFound;
  return readFile(new URL(`./page${path}`, import.meta.url), 'utf8').then(
    (text) => typed(pageTypes[extension]!, text),
    () => notFound,
  );
}

function typed(type: string, body: string): TextReply {
  return { status: 200, body, headers: { 'content-type': `${type}; charset=utf-8` } };
}
