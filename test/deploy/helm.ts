import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { parseObjects } from 'kubeloop/yaml';
import { root } from '../support/command.js';

export const image = 'registry.example.com/operator:1';

export function exec(program: string, args: string[], env = {}) {
  return new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
    const options = { cwd: root, env: { ...process.env, ...env }, maxBuffer: 2 ** 26 };
    execFile(program, args, options, (error, stdout, stderr) =>
      resolve({ code: error?.code ?? 0, stdout, stderr }),
    );
  });
}

export async function succeeding(running: ReturnType<typeof exec>) {
  const { code, stdout, stderr } = await running;
  if (code !== 0) throw new Error(`exit ${String(code)}: ${stderr}${stdout}`);
  return stdout;
}

export const command = (...args: string[]) =>
  exec(process.execPath, [join(root, 'dist/cli/main.js'), ...args]);

/** Helm with none of this machine's settings. Throws if it is not installed. */
export async function helmIn(home: string, kubeconfig = join(home, 'no-kubeconfig')) {
  const env = {
    KUBECONFIG: kubeconfig,
    KUBECACHEDIR: join(home, 'kube-cache'),
    HELM_CACHE_HOME: home,
    HELM_CONFIG_HOME: home,
    HELM_DATA_HOME: home,
  };
  const helm = (...args: string[]) => exec('helm', args, env);
  if ((await helm('version')).code !== 0) {
    throw new Error(
      "the tests of charts need helm on PATH; install conda-forge's kubernetes-helm, as .ci/run does",
    );
  }
  return helm;
}

/** Objects by kind, namespace and name, since Helm has an order of its own. */
export function byIdentity(yaml: string) {
  const objects = parseObjects(yaml);
  const ids = objects.map(
    ({ kind, metadata: { namespace = '', name } }) => `${kind} ${namespace}/${name}`,
  );
  if (new Set(ids).size < ids.length) throw new Error(`an object is there twice: ${ids.join()}`);
  return Object.fromEntries(objects.map((object, at) => [ids[at], object]));
}

export const readiness = (address) =>
  fetch(`http://${address}/readyz`).then((it) => it.text(), String);
