// The operator of the README.
import { defineController, defineOperator, defineResource } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { z } from 'zod';

export const Greeting = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Greeting',
  plural: 'greetings',
  scope: 'Namespaced',
  spec: z.object({ name: z.string(), settings: z.string() }),
  status: z.object({ text: z.string() }),
});

const greetings = defineController({
  name: 'greeting',
  for: Greeting,
  uses: [ConfigMap],
  async reconcile(greeting, ctx) {
    const settings = await ctx.get(ConfigMap, greeting.spec.settings);
    const text = `${settings?.data?.salutation ?? 'Hello'}, ${greeting.spec.name}`;
    await ctx.apply(ConfigMap, { metadata: { name: greeting.metadata.name }, data: { text } });
    await ctx.status({ text });
  },
});

export default defineOperator({ name: 'greeter', controllers: [greetings] });

export const ada = { metadata: { name: 'ada' }, spec: { name: 'Ada', settings: 'settings' } };
