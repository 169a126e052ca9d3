import { defineController } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { expect, onTestFinished, test } from 'vitest';
import { fake, operate } from '../clusters/rig.js';

test.each(['at their start', 'after a request'])(
  'the event loop gets turns between runs of two controllers that compute %s',
  async (when) => {
    const hub = await fake();
    for (let n = 0; n < 16; n++)
      await hub.client.create(ConfigMap, { metadata: { name: `n${n}` } });
    let [total, sinceTurn, most] = [0, 0, 0];
    const turns = setInterval(() => (sinceTurn = 0), 1);
    onTestFinished(() => clearInterval(turns));
    const computing = (name) =>
      defineController({
        name,
        for: { kind: ConfigMap, readOnly: true },
        async reconcile(object, ctx) {
          if (when === 'after a request') await ctx.live.get(ConfigMap, object);
          for (const end = performance.now() + 12; performance.now() < end;);
          total++;
          most = Math.max(most, ++sinceTurn);
        },
      });
    operate(hub, { controllers: [computing('a'), computing('b')] });
    await expect.poll(() => total).toBe(32);
    expect(most).toBeLessThanOrEqual(2);
  },
);
