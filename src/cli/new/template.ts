import type { PackageJson } from '../installation.js';

/** The text of a new project. `kubeloop` is the dependency as npm takes it. */
export function projectFiles(
  name: string,
  kubeloop: string,
  own: PackageJson,
): Record<string, string> {
  return {
    'package.json': json(packageJson(name, kubeloop, own)),
    'tsconfig.json': json(tsconfig),
    'src/greeting.ts': resource,
    'src/controller.ts': controller,
    'src/operator.ts': operator(name),
    'test/operator.test.ts': test,
    'samples/ada.yaml': sample,
    Dockerfile: dockerfile,
    '.dockerignore': lines('.git', 'node_modules', ...credentials),
    '.gitignore': lines('node_modules', ...credentials.map((pattern) => `/${pattern}`)),
    'README.md': readme(name, kubeloop),
  };
}

/** Files that people keep beside their code, and that must reach no image and no repository. */
const credentials = ['.env*', '*kubeconfig*'];

function lines(...all: string[]): string {
  return `${all.join('\n')}\n`;
}

function json(value: object): string {
  return `${JSON.stringify(value, undefined, 2)}\n`;
}

function packageJson(name: string, kubeloop: string, own: PackageJson): object {
  const tested = { ...own.dependencies, ...own.devDependencies };
  return {
    name,
    version: '0.1.0',
    private: true,
    type: 'module',
    engines: own.engines,
    scripts: {
      dev: 'kubeloop dev',
      test: 'node --import jiti/register --test test/*.test.ts',
      check: 'tsc',
      explain: 'kubeloop explain',
      manifests: 'kubeloop manifests src/operator.ts',
    },
    dependencies: { kubeloop, zod: tested.zod },
    devDependencies: {
      '@types/node': tested['@types/node'],
      jiti: tested.jiti,
      typescript: tested.typescript,
    },
  };
}

const tsconfig = {
  compilerOptions: {
    target: 'es2023',
    lib: ['es2023'],
    module: 'nodenext',
    types: ['node'],
    strict: true,
    noUncheckedIndexedAccess: true,
    verbatimModuleSyntax: true,
    skipLibCheck: true,
    noEmit: true,
  },
  include: ['src', 'test'],
};

const resource = `import { defineResource } from 'kubeloop';
import { z } from 'zod';

// The schemas give both the CRD and the types.
export const Greeting = defineResource({
  group: 'example.com',
  version: 'v1',
  kind: 'Greeting',
  plural: 'greetings',
  scope: 'Namespaced',
  spec: z.object({
    name: z.string().describe('Whom to greet'),
    settings: z.string().describe('A ConfigMap whose "salutation" replaces the usual one'),
  }),
  status: z.object({ text: z.string() }),
});
`;

const controller = `import { defineController } from 'kubeloop';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { Greeting } from './greeting.js';

export const greetings = defineController({
  name: 'greeting',
  for: Greeting,
  uses: [ConfigMap],
  // kubeloop keeps Ready in the status, from this function's result and its children's health.
  conditions: 'standard',
  // Runs again when the Greeting changes, or anything that it read or applied.
  async reconcile(greeting, ctx) {
    const settings = await ctx.get(ConfigMap, greeting.spec.settings);
    const text = \`\${settings?.data?.salutation ?? 'Hello'}, \${greeting.spec.name}\`;
    await ctx.apply(ConfigMap, { metadata: { name: greeting.metadata.name }, data: { text } });
    await ctx.status({ text });
  },
});
`;

const operator = (name: string): string => `import { defineOperator } from 'kubeloop';
import { greetings } from './controller.js';

export default defineOperator({ name: '${name}', controllers: [greetings] });
`;

const test = `import assert from 'node:assert/strict';
import { test } from 'node:test';
import { ConfigMap } from 'kubeloop/api/core/v1';
import { startFakeCluster, startOperator } from 'kubeloop/testing';
import { Greeting } from '../src/greeting.js';
import operator from '../src/operator.js';

test('greets, and follows settings that appear later', async (t) => {
  const cluster = await startFakeCluster();
  const running = await startOperator(operator, cluster);
  t.after(async () => {
    await running.stop();
    await cluster.stop();
  });
  const { client } = cluster;

  await client.create(Greeting, {
    metadata: { name: 'ada' },
    spec: { name: 'Ada', settings: 'settings' },
  });
  await running.settled();
  assert.equal((await client.get(ConfigMap, 'ada'))?.data?.text, 'Hello, Ada');

  await client.create(ConfigMap, {
    metadata: { name: 'settings' },
    data: { salutation: 'Welcome' },
  });
  await running.settled();
  assert.equal((await client.get(Greeting, 'ada'))?.status?.text, 'Welcome, Ada');
});
`;

const sample = `apiVersion: example.com/v1
kind: Greeting
metadata:
  name: ada
spec:
  name: Ada
  settings: settings
`;

const dockerfile = `# The full image has git, which npm needs for a dependency on a git URL.
FROM node:24 AS install
WORKDIR /app
COPY . .
RUN npm ci --omit=dev && rm -f .npmrc && chmod -R a+rX .

FROM node:24-slim
WORKDIR /app
COPY --from=install /app .
# The heap may take three quarters of the memory limit. A small young generation saves up to 100 MB.
ENV NODE_OPTIONS="--max-old-space-size-percentage=75 --max-semi-space-size=8"
USER 1000
# Collect garbage when the heap has grown by half, not fourfold. NODE_OPTIONS refuses this flag.
ENTRYPOINT ["node", "--heap-growing-percent=50", "node_modules/.bin/kubeloop", "run", "src/operator.ts"]
`;

const readme = (name: string, kubeloop: string): string => `# ${name}

A Kubernetes operator, written with kubeloop. It keeps a ConfigMap with a greeting for each Greeting.

After \`npm install\`, [the kubeloop manual](node_modules/kubeloop/docs/README.md) is in this folder. [Its tutorial](node_modules/kubeloop/docs/guides/tutorial.md) walks through this project.

\`\`\`sh
npm install
npm test        # on an in-memory cluster
npm run check   # the types
npm run dev     # on a local cluster, reloading as you save
\`\`\`

In another terminal, set \`KUBECONFIG\` as \`npm run dev\` printed it, and then:

\`\`\`sh
kubectl apply -f samples/ada.yaml
kubectl wait --for=condition=Ready greeting/ada
kubectl get configmap ada -o yaml
npm run -s explain -- greeting/ada   # why it ran, and what it depends on
\`\`\`

| File                    | Holds                          |
| ----------------------- | ------------------------------ |
| \`src/greeting.ts\`       | The resource                   |
| \`src/controller.ts\`     | What is done for each Greeting |
| \`src/operator.ts\`       | What to run                    |
| \`test/operator.test.ts\` | A test of it all               |

## Deploy

\`\`\`sh
docker build -t registry.example.com/${name}:0.1.0 .
docker push registry.example.com/${name}:0.1.0
npm run -s manifests -- --image registry.example.com/${name}:0.1.0 | kubectl apply --server-side -f -
\`\`\`

## Upgrade kubeloop

It comes from \`${kubeloop}\`. Commit \`package-lock.json\`${kubeloop.startsWith('file:') ? ' and `vendor/`' : ''}, for the image and for others to install the same.

To upgrade, run \`npm install\` with a git URL, or with a tarball that you put in \`vendor/\`. Do not install it by name: \`kubeloop\` on a registry is not this package.
`;
