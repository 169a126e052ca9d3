import { KubeloopError } from '../../../index.js';
import type { ImageOverrider } from '../api/policy.js';

const tagPattern = /^\w[\w.-]{0,127}$/;
const digestPattern = /^[A-Za-z][\w+.-]*:[0-9a-fA-F]{32,}$/;
const namePattern = /^[\w[][\w.:[\]-]*(\/[\w.-]+)*$/;

interface Image {
  registry: string;
  repository: string;
  tag: string;
  digest: string;
}

function parseImage(text: string): Image {
  const [named = '', digest = ''] = text.split('@');
  const colon = named.lastIndexOf(':');
  const hasTag = colon > named.lastIndexOf('/');
  const [first = '', ...rest] = (hasTag ? named.slice(0, colon) : named).split('/');
  // Only a dot, a port or `localhost` tells a registry from the first part of a repository.
  const hasRegistry = rest.length > 0 && (/[.:]/.test(first) || first === 'localhost');
  return {
    registry: hasRegistry ? first : '',
    repository: (hasRegistry ? rest : [first, ...rest]).join('/'),
    tag: hasTag ? named.slice(colon + 1) : '',
    digest,
  };
}

/** An image with one component changed. `add` appends. Errors quote neither image nor value. */
export function overrideImage(text: string, overrider: ImageOverrider): string {
  const { component, operator, value = '' } = overrider;
  const image = parseImage(text);
  const changed = (old: string): string =>
    operator === 'remove' ? '' : operator === 'add' ? old + value : value;
  if (component === 'Registry') image.registry = changed(image.registry);
  else if (component === 'Repository') image.repository = changed(image.repository);
  else {
    // A digest outweighs a tag, so the old one must not stay beside a new tag.
    const version = changed(image.tag || image.digest);
    image.tag = tagPattern.test(version) ? version : '';
    image.digest = digestPattern.test(version) ? version : '';
    if (operator !== 'remove' && !image.tag && !image.digest)
      throw new KubeloopError('the new Tag is neither a tag nor a digest');
  }
  const { registry, repository, tag, digest } = image;
  const name = registry ? `${registry}/${repository}` : repository;
  if (!namePattern.test(name))
    throw new KubeloopError(`with its ${component} changed, the image has no valid name`);
  return `${name}${tag && `:${tag}`}${digest && `@${digest}`}`;
}
