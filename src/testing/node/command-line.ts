type Variables = Readonly<Record<string, string>>;
type Mounts = ReadonlyMap<string, string>;

/** A word of a container's command, or the value of a variable, as its local program gets it. */
export function localText(text: string, env: Variables, mounts: Mounts): string {
  return expand(mapPaths(text, mounts), env);
}

/** Expands `$(NAME)` as a kubelet does. `$$` is a dollar sign, and an unknown name stays. */
function expand(text: string, env: Variables): string {
  return text.replace(/\$\$|\$\(([^)]*)\)/g, (whole, name?: string) => {
    if (name === undefined) return '$';
    return Object.hasOwn(env, name) ? env[name]! : whole;
  });
}

/**
 * Puts local paths in place of a container's, wherever one starts a word or follows `=`. They are
 * escaped for {@link expand}.
 */
function mapPaths(text: string, mounts: Mounts): string {
  if (mounts.size === 0) return text;
  // A mount at `/data/` holds `/data/file` too.
  const locals = new Map(
    [...mounts].map(([path, local]) => [path.replace(/(?<=.)\/+$/, ''), local]),
  );
  const paths = [...locals.keys()]
    .sort((a, b) => b.length - a.length)
    .map((path) => path.replace(/[^\w/]/g, '\\$&'));
  const pattern = new RegExp(`(?<=^|[\\s='"\`<>(])(?:${paths.join('|')})(?![\\w.-])`, 'g');
  return text.replace(pattern, (path) => locals.get(path)!.replaceAll('$', () => '$$'));
}
