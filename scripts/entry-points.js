import { readdirSync, readFileSync } from 'node:fs';
import { join, sep } from 'node:path';

/** What a user can import from a built package: `{name: 'kubeloop/yaml', file: 'dist/yaml.js'}`. */
export function entryPoints(root) {
  const { name, exports } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));
  const modules = readdirSync(join(root, 'dist'), { recursive: true })
    .map((file) => `dist/${file.replaceAll(sep, '/')}`)
    .filter((file) => file.endsWith('.js'))
    .sort();
  return Object.entries(exports).flatMap(([subpath, target]) => {
    const pattern = new RegExp(`^${target.slice(2).replaceAll('.', '\\.').replace('*', '(.+)')}$`);
    return modules
      .filter((file) => pattern.test(file))
      .map((file) => ({ name: name + subpath.slice(1).replace('*', pattern.exec(file)[1]), file }));
  });
}

export const declarationsOf = (file) => file.replace(/\.js$/, '.d.ts');
