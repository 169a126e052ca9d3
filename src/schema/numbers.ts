// The API server compares a whole value as an int64, and cuts the schema's numbers down to one
// for that. Each function here restates a check that would otherwise give the wrong verdict.
import { celRules, listOf, refuse, type SchemaNode } from './node.js';

const sides = [
  { bound: 'minimum', exclusive: 'exclusiveMinimum', inward: 1 },
  { bound: 'maximum', exclusive: 'exclusiveMaximum', inward: -1 },
] as const;

type Side = (typeof sides)[number];

/** Rewrites the checks on numbers in `node`, which came from `whole`. */
export function restateNumbers(node: SchemaNode, whole: SchemaNode, path: string): void {
  for (const side of sides) {
    flagExclusive(node, side);
    const limit = node[side.bound];
    if (typeof limit !== 'number') continue;
    if (limit * side.inward <= -(2 ** 63)) dropBound(node, side);
    else if (!Number.isInteger(limit)) restateFraction(node, side, limit, whole.type === 'integer');
  }
  if (node.multipleOf === undefined || Number.isInteger(node.multipleOf)) return;
  if (!whole[celRules]) {
    refuse(
      path,
      `the API server refuses valid numbers under a multipleOf that is a fraction; count in whole units, or give ${celRules} in its place`,
    );
  }
  delete node.multipleOf;
}

/** A CRD's exclusive bound is a flag beside the bound, as in OpenAPI 3.0. */
function flagExclusive(node: SchemaNode, { bound, exclusive, inward }: Side): void {
  const [inclusive, limit] = [node[bound], node[exclusive]];
  if (typeof limit !== 'number') return;
  if (typeof inclusive === 'number' && inclusive * inward > limit * inward) delete node[exclusive];
  else Object.assign(node, { [bound]: limit, [exclusive]: true });
}

function dropBound(node: SchemaNode, { bound, exclusive }: Side): void {
  delete node[bound];
  delete node[exclusive];
}

function restateFraction(node: SchemaNode, side: Side, limit: number, integer: boolean): void {
  const { bound, exclusive, inward } = side;
  const cut = Math.trunc(limit) + 0;
  const cutIsValid = cut * inward > limit * inward;
  const add = (check: SchemaNode): void => void (node.allOf = [...listOf(node.allOf), check]);
  if (integer) {
    dropBound(node, side);
    node[bound] = cutIsValid ? cut : cut + inward;
  } else if (cutIsValid && node[exclusive]) {
    dropBound(node, side);
    add({ anyOf: [{ [bound]: limit, [exclusive]: true }, { [bound]: cut }] });
  } else if (!cutIsValid && !node[exclusive]) add({ not: { minimum: cut, maximum: cut } });
}
