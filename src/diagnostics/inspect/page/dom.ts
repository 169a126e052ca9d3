// Text reaches the page only as text nodes and attribute values, never as markup.
import { patch } from './patch.js';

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

/** Names an element among its siblings, so that a redraw finds it again wherever it has moved. */
export function keyed<E extends Element>(key: string, element: E): E {
  return withAttributes(element, { 'data-key': key });
}

export function show(id: string, drawn: Child): void {
  patch(document.getElementById(id)!, nodesOf([drawn]));
}

function nodesOf(children: readonly Child[]): Node[] {
  return children.flatMap((child) => {
    if (child === false || child === undefined || child === '') return [];
    if (child instanceof Node) return child;
    if (typeof child === 'number') return new Text(child.toLocaleString('en'));
    return typeof child === 'string' ? new Text(child) : nodesOf(child);
  });
}
