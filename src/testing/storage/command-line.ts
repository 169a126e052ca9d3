/** Expands `$(NAME)` as a kubelet does. `$$` is a dollar sign, and an unknown name stays. */
export function expand(text: string, env: Readonly<Record<string, string>>): string {
  return text.replace(/\$\$|\$\(([^)]*)\)/g, (whole, name?: string) => {
    if (name === undefined) return '$';
    return Object.hasOwn(env, name) ? env[name]! : whole;
  });
}

/** Puts local paths in place of a container's, wherever one starts a word or follows `=`. */
export function mapPaths(text: string, mounts: ReadonlyMap<string, string>): string {
  if (mounts.size === 0) return text;
  const paths = [...mounts.keys()]
    .sort((a, b) => b.length - a.length)
    .map((path) => path.replace(/[^\w/]/g, '\\$&'));
  const pattern = new RegExp(`(?<=^|[\\s='"\`<>(])(?:${paths.join('|')})(?![\\w.-])`, 'g');
  return text.replace(pattern, (path) => mounts.get(path)!);
}
