import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { dirname } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

export function startKubectl({ kubectl, cluster, namespace }, args) {
  const env = { KUBECONFIG: cluster.kubeconfig, HOME: dirname(cluster.kubeconfig) };
  const child = spawn(kubectl, ['-n', namespace, ...args], { env });
  onTestFinished(() => void child.kill());
  return child;
}

export async function runKubectl(site, args, input?) {
  const child = startKubectl(site, args);
  child.stdin.on('error', () => {}).end(input);
  const [bytes, stderr, [exitCode]] = await Promise.all([
    buffer(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  return { bytes, stdout: bytes.toString(), stderr, exitCode };
}
