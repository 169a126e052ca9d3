// Keeps the project `fast` from starting a control plane. KUBEBUILDER_ASSETS is searched first, by a
// test and by the processes that it starts, so stubs there are what any of them would run. A stub
// leaves a file behind, which fails the test file even if the stub's error was caught.
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll } from 'vitest';

const message =
  'this file is in the project "fast", which has no control plane; ' +
  'name it NAME.real.test.ts, or use startFakeCluster()';

const assets = mkdtempSync(join(tmpdir(), 'kubeloop-no-control-plane-'));
const stub = `#!/bin/sh\n: > "\${0%/*}/called"\necho 'Error: ${message}' >&2\nexit 1\n`;
for (const program of ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kubectl'])
  writeFileSync(join(assets, program), stub, { mode: 0o755 });
process.env.KUBEBUILDER_ASSETS = assets;

afterAll(() => {
  const wasCalled = existsSync(join(assets, 'called'));
  rmSync(assets, { recursive: true });
  if (wasCalled) throw new Error(message);
});
