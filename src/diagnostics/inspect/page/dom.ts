// Text reaches the page only as text nodes and attribute values, never as markup.

export type Child = Node | string | number | false | undefined | readonly Child[];
type Attributes = Readonly<Record<string, string | number | undefined>>;

/** `spec` is a tag and its classes, such as `span.faint`. */
export function el(spec: string, ...children: Child[]): HTMLElement {
  const [tag = 'div', ...classes] = spec.split('.');
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...nodesOf(children));
  return element;
}

export function svg(tag: string, attributes: Attributes, ...children: Child[]): SVGElement {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag);
  element.append(...nodesOf(children));
  return withAttributes(element, attributes);
}

export function withAttributes<E extends Element>(element: E, attributes: Attributes): E {
  for (const [name, value] of Object.entries(attributes))
    if (value !== undefined) element.setAttribute(name, String(value));
  return element;
}

const shown = new Map<string, string>();

/** Draws a part of the page again if its data has changed, unless the reader is selecting its text. */
export function show<T>(id: string, data: T, draw: (data: T) => Child, force = false): void {
  const part = document.getElementById(id)!;
  const text = JSON.stringify(data);
  const selection = getSelection();
  const isSelecting = selection?.isCollapsed === false && part.contains(selection.anchorNode);
  if (shown.get(id) === text || (isSelecting && !force)) return;
  shown.set(id, text);
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  const offsets = force ? [] : [...part.querySelectorAll('.scroll')].map((it) => it.scrollTop);
  part.replaceChildren(...nodesOf([draw(data)]));
  part.querySelectorAll('.scroll').forEach((it, at) => (it.scrollTop = offsets[at] ?? 0));
  if (focused instanceof HTMLAnchorElement)
    [...part.querySelectorAll('a')]
      .find(({ href }) => href === focused.href)
      ?.focus({ preventScroll: true });
}

function nodesOf(children: readonly Child[]): (Node | string)[] {
  return children.flatMap((child) => {
    if (child === false || child === undefined) return [];
    if (child instanceof Node) return child;
    if (typeof child === 'number') return child.toLocaleString('en');
    return typeof child === 'string' ? child : nodesOf(child);
  });
}
