import { TokenReview } from '../../api/authentication/v1.js';
import { SubjectAccessReview } from '../../api/authorization/v1.js';
import type { Client } from '../../client/types.js';
import { shortHash } from '../../objects/names.js';
import { within } from '../../support/deadline.js';
import { messageOf } from '../../support/errors.js';
import type { TextReply } from '../../support/http.js';
import type { Logger } from '../../support/log.js';
import { LruMap } from '../../support/lru-map.js';

/** Resolves to the refusal for an `Authorization` header, or to nothing if it may pass. */
export type AccessCheck = (authorization: string | undefined) => Promise<TextReply | undefined>;

const cacheTtlMs = { allowed: 60_000, refused: 5000 };
const reviewTimeout = 10_000;
const maxConcurrentReviews = 16;

const unauthorized: TextReply = {
  status: 401,
  body: 'Unauthorized\n',
  headers: { 'www-authenticate': 'Bearer' },
};
const busy: TextReply = {
  status: 429,
  body: 'Too many tokens are being reviewed\n',
  headers: { 'retry-after': '1' },
};

/** Asks the API server who holds a token, and whether they may `get` the path. */
export function checkAccess(
  path: string,
  env: { readonly client: Client; readonly log: Logger; readonly signal: AbortSignal },
): AccessCheck {
  const { client, log } = env;
  const verdicts = new LruMap<{ refusal: ReturnType<AccessCheck>; until: number }>(1000);
  let reviews = 0;
  let failing = false;

  const review = async (token: string, signal: AbortSignal): ReturnType<AccessCheck> => {
    const who = await client.create(TokenReview, { metadata: {}, spec: { token } }, { signal });
    if (!who.status?.authenticated) return unauthorized;
    const { username: user, uid, groups, extra } = who.status.user ?? {};
    const spec = { user, uid, groups, extra, nonResourceAttributes: { path, verb: 'get' } };
    const access = await client.create(SubjectAccessReview, { metadata: {}, spec }, { signal });
    if (access.status?.allowed) return undefined;
    return { status: 403, body: `Authorization denied for user ${user}\n` };
  };

  const decide = async (token: string): ReturnType<AccessCheck> => {
    reviews++;
    try {
      const refusal = await within(reviewTimeout, env.signal, (signal) => review(token, signal));
      failing = false;
      return refusal;
    } catch (error) {
      if (!failing && !env.signal.aborted) {
        log.error(
          {
            error: messageOf(error).replaceAll(token, '[redacted]'),
            fix: 'the operator must reach the API server, with create on tokenreviews and subjectaccessreviews',
          },
          'Cannot review a request for metrics',
        );
      }
      failing = true;
      return { status: 500, body: "Authentication failed; the operator's log says why\n" };
    } finally {
      reviews--;
    }
  };

  return async (authorization) => {
    const token = /^Bearer +(\S+)$/i.exec(authorization ?? '')?.[1];
    if (!token) return unauthorized;
    const ask = () => {
      if (reviews >= maxConcurrentReviews) return { refusal: Promise.resolve(busy), until: 0 };
      const verdict = { refusal: decide(token), until: Infinity };
      void verdict.refusal.then((refusal) => {
        verdict.until = performance.now() + (refusal ? cacheTtlMs.refused : cacheTtlMs.allowed);
      });
      return verdict;
    };
    return verdicts.obtain(shortHash(token, 64), ask, ({ until }) => performance.now() < until)
      .refusal;
  };
}
