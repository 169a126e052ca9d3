import fc from 'fast-check';
import { expect, test } from 'vitest';
import { onAbort, AbortScope } from '../../src/support/abort.js';

test('a tree of scopes aborts the same way, whether they follow each other or their signals', () => {
  const step = fc.record({
    act: fc.constantFrom('spawn', 'spawn', 'abort', 'release', 'look'),
    on: fc.nat(),
    reason: fc.option(fc.string(), { nil: undefined }),
  });
  fc.assert(
    fc.property(fc.array(step, { maxLength: 30 }), (steps) => {
      const play = (follow) => {
        const scopes = [new AbortScope()];
        const heard: number[] = [];
        for (const { act, on, reason } of steps) {
          const scope = scopes[on % scopes.length]!;
          if (act === 'abort') scope.abort(reason);
          if (act === 'release') scope.release();
          if (act === 'look') expect(scope.signal.aborted).toBe(scope.aborted);
          if (act !== 'spawn') continue;
          const at = scopes.push(new AbortScope(follow(scope))) - 1;
          onAbort(follow(scopes[at]), () => heard.push(at));
        }
        for (const scope of scopes) expect(scope.reason).toBe(scope.signal.reason);
        return [heard, scopes.map(({ aborted, reason }) => [aborted, String(reason)])];
      };
      expect(play((scope) => scope)).toEqual(play((scope) => scope.signal));
    }),
    { numRuns: 300 },
  );
});
