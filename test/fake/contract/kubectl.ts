import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { dirname } from 'node:path';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

const widget = (spec) => ({
  apiVersion: 'example.com/v1',
  kind: 'Widget',
  metadata: { name: 'a' },
  spec,
});

function deployment(...names) {
  const labels = { app: 'web' };
  const template = {
    metadata: { labels },
    spec: { containers: names.map((name) => ({ name, image: name })) },
  };
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { name: 'web' },
    spec: { selector: { matchLabels: labels }, template },
  };
}

export function kubectl(site) {
  // Its cache goes into the cluster's own folder.
  const env = () => ({
    KUBECONFIG: site.cluster.kubeconfig,
    HOME: dirname(site.cluster.kubeconfig),
  });
  const words = (command) => ['-n', site.namespace, ...command.split(' ')];
  async function run(command, input?) {
    const running = promisify(execFile)(site.kubectl, words(command), { env: env() });
    running.child.stdin.end(input && JSON.stringify(input));
    const { stdout, stderr } = await running;
    return (stderr + stdout).trim();
  }

  test('applies on the client side, then on the server side', async () => {
    const containers = 'get deploy web -o jsonpath={.spec.template.spec.containers[*].name}';
    expect(await run('apply -f -', deployment('a', 'b'))).toBe('deployment.apps/web created');
    await run(
      'patch deploy web -p {"spec":{"template":{"spec":{"containers":[{"name":"side","image":"side"}]}}}}',
    );
    expect(await run('apply -f -', deployment('c', 'a'))).toBe('deployment.apps/web configured');
    expect(await run(containers)).toBe('side c a');
    const changed = deployment('c', 'a');
    changed.spec.template.spec.containers[0].image = 'newer';
    expect(await run('apply --server-side -f -', changed)).toBe(
      'deployment.apps/web serverside-applied',
    );
    expect(await run('scale deploy web --replicas 3')).toBe('deployment.apps/web scaled');
    expect(await run('delete deploy web --cascade=foreground')).toMatch('"web" deleted');
  });

  test('applies a List, and refuses an unknown field', async () => {
    const items = [
      widget({ color: 'red' }),
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' } },
    ];
    expect(await run('apply -f -', { apiVersion: 'v1', kind: 'List', items })).toBe(
      'widget.example.com/a created\nconfigmap/a created',
    );
    expect(await run('apply -f -', widget({ color: 'green' }))).toBe(
      'widget.example.com/a configured',
    );
    await expect(run('apply -f -', widget({ colour: 'red' }))).rejects.toThrow(
      'unknown field "spec.colour"',
    );
  });

  test('gets, watches and waits', async () => {
    await run('apply --server-side -f -', widget({ color: 'red' }));
    const watcher = spawn(site.kubectl, words('get widgets -w'), { env: env() });
    try {
      let output = '';
      watcher.stdout.on('data', (chunk) => (output += chunk));
      await expect.poll(() => output).toMatch(/NAME +COLOR +READY\na +red/);
      const waiting = run('wait widget/a --for=condition=Ready');
      await run(
        'patch widget a --subresource=status --type=merge -p {"status":{"conditions":[{"type":"Ready","status":"True"}]}}',
      );
      expect(await waiting).toBe('widget.example.com/a condition met');
      await expect.poll(() => output).toMatch(/\na +red +True/);
    } finally {
      watcher.kill();
      await once(watcher, 'close');
    }
    expect(await run('delete widget a')).toMatch('"a" deleted');
    expect(await run('get widgets')).toMatch('No resources found');
  });

  test('creates namespaces, ConfigMaps and Secrets by name', async () => {
    expect(await run(`create namespace ${site.namespace}-2`)).toMatch('created');
    expect(
      await run('create configmap a --from-literal=a=é --from-literal=b= -o jsonpath={.data}'),
    ).toBe('{"a":"é","b":""}');
    expect(await run('create secret generic a --from-literal=a=b -o jsonpath={.type}{.data}')).toBe(
      'Opaque{"a":"Yg=="}',
    );
  });
}
