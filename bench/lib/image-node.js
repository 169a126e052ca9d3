import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';

/**
 * The Node that `--image-node` names, with the flags that the image gives it, or `undefined`. It
 * notes which Node the figures are for.
 */
export function imageNodeOf(bench) {
  const program = bench.options.imageNode;
  if (!program)
    return void bench.note('The targets are for the Node of the image, which --image-node names.');
  const dockerfile = readFileSync(new URL('../../Dockerfile', import.meta.url), 'utf8');
  const [, major] = /^FROM node:(\d+)/m.exec(dockerfile);
  const version = execFileSync(program, ['--version'], { encoding: 'utf8' }).trim();
  if (!version.startsWith(`v${major}.`))
    throw new Error(`${program} is Node ${version}, and the image has Node ${major}`);
  const flags = dockerfile
    .match(/^(ENV NODE_OPTIONS|ENTRYPOINT).*/gm)
    .join()
    .match(/--[\w=-]+/g);
  bench.note(`kubeloop ran on Node ${version} with ${flags.join(' ')}, as in the image.`);
  return { program, flags };
}
