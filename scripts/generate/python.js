import { NOTICE, collectives, datatypes, groupCollectives, lines } from "./definitions.js";

function method({ name, NAME, summary, hasBuffer, reduces, rooted, takesCounts, layout }) {
  const options = [
    reduces && 'op: Op = "sum"',
    reduces && "reproducible: bool | None = None",
    rooted && "root: int = 0",
    takesCounts && "counts: Sequence[int] | None = None",
    layout === "exchange" && "receive_counts: Sequence[int] | None = None",
  ].filter(Boolean);
  const parameters = hasBuffer
    ? ["buffer: Array", "*", "into: Array | None = None", ...options, "type: Type | None = None"]
    : ["*"];
  const keywords = options.map((option) => option.split(":")[0]).map((key) => `, ${key}=${key}`);
  const buffers = hasBuffer ? "buffer, into, type" : "None, None, None";
  return `
    def ${name}(
${lines(["self", ...parameters, "timeout_ms: int | None = None"], (parameter) => `        ${parameter},`)}
    ) -> Request:
        """${summary}"""
        return start(self._membership, Collective.${NAME}, ${buffers}, timeout_ms${keywords.join("")})`;
}

const datatypeRow = ({ name, number, kind, bytes, dtype }) =>
  `    "${name}": Datatype(${number}, "${kind}", ${bytes}, "${dtype}"),`;

export const files = {
  "clients/python/offramp/_gen/__init__.py": `"""${NOTICE}"""\n`,

  "clients/python/offramp/_gen/tables.py": `"""${NOTICE}"""

import enum
from typing import Literal, NamedTuple

Type = Literal[${datatypes.map(({ name }) => `"${name}"`).join(", ")}]


class Datatype(NamedTuple):
    number: int
    kind: str
    bytes: int
    dtype: str


DATATYPES: dict[Type, Datatype] = {
${lines(datatypes, datatypeRow)}
}


class Collective(enum.IntEnum):
${lines(collectives, ({ NAME, number }) => `    ${NAME} = ${number}`)}


class Buffers(NamedTuple):
    layout: str
    input: str
    result: str


BUFFERS = {
${lines(collectives, ({ NAME, layout, input, result }) => `    Collective.${NAME}: Buffers("${layout}", "${input}", "${result}"),`)}
}
`,

  "clients/python/offramp/_gen/collectives.py": `"""${NOTICE}"""

from collections.abc import Sequence

from .._arrays import Array, Op
from .._calls import start
from .._membership import Membership
from .._request import Request
from .tables import Collective, Type


class Collectives:
    """The collectives of a Group."""

    _membership: Membership
${lines(groupCollectives, method)}
`,
};
