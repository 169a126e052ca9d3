import { spawnSync } from 'node:child_process';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

function go(...args) {
  // Outside any module, so that no go.mod is read or written.
  const { stdout, stderr, error } = spawnSync('go', args, { cwd: tmpdir(), encoding: 'utf8' });
  if (error) throw new Error(`this needs Go on PATH, to download modules: ${error.message}`);
  if (!stdout) throw new Error(`go ${args.join(' ')} failed: ${stderr.trim()}`);
  return stdout.trim();
}

/** The newest published versions of a release such as `1.38`, as releases.json has them. */
export function newestVersionsOf(release) {
  const newest = (module, prefix) => {
    const versions = go('list', '-m', '-versions', module).split(' ');
    const version = versions.findLast((it) => it.startsWith(prefix));
    if (!version) throw new Error(`${module} has no version for Kubernetes ${release}`);
    return version;
  };
  return {
    types: newest('k8s.io/api', `v0.${release.split('.')[1]}.`),
    discovery: newest('k8s.io/kubernetes', `v${release}.`),
  };
}

/** Gives a function that downloads a module of a release, such as `k8s.io/api`, and names its folder. */
export function modulesOf({ types, discovery }) {
  const cache = go('env', 'GOMODCACHE');
  const downloaded = new Set();
  return (path) => {
    const module = `${path}@${path === 'k8s.io/kubernetes' ? discovery : types}`;
    if (!downloaded.has(module)) {
      // A Go that is too old to compile a module reports an error, but has unpacked and checked it.
      const reply = JSON.parse(go('mod', 'download', '-json', module));
      if (!reply.Sum) throw new Error(`cannot download ${module}: ${reply.Error}`);
      downloaded.add(module);
    }
    return join(cache, module);
  };
}
