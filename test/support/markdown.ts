import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** The Markdown files at any depth of a folder, as paths from `root`. */
export function pagesIn(root: string, folder: string) {
  return readdirSync(join(root, folder), { recursive: true, encoding: 'utf8' })
    .filter((path) => path.endsWith('.md'))
    .map((path) => `${folder}/${path}`)
    .sort();
}

/** The relative links of these pages whose file or heading does not exist. */
export function brokenLinks(root: string, pages: string[]) {
  return pages.flatMap((page) =>
    [
      ...withoutCodeBlocks(join(root, page))
        .replace(/`[^`\n]*`/g, '')
        .matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g),
    ]
      .filter(([, file, anchor]) => {
        const path = file ? join(root, dirname(page), file) : join(root, page);
        return !existsSync(path) || (anchor && !anchorsOf(path).includes(anchor));
      })
      .map(([link]) => `${page} ${link}`),
  );
}

function anchorsOf(path: string) {
  return [...withoutCodeBlocks(path).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title!
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

function withoutCodeBlocks(path: string) {
  return readFileSync(path, 'utf8').replace(/^```.*?^```$/gms, '');
}
