"""Generated from common/calls/*.toml by `npm run generate`. Do not edit."""

import enum
from typing import Literal, NamedTuple

Type = Literal["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"]


class Datatype(NamedTuple):
    number: int
    kind: str
    bytes: int
    dtype: str


DATATYPES: dict[Type, Datatype] = {
    "i8": Datatype(1, "signed", 1, "int8"),
    "i16": Datatype(2, "signed", 2, "int16"),
    "i32": Datatype(3, "signed", 4, "int32"),
    "i64": Datatype(4, "signed", 8, "int64"),
    "u8": Datatype(5, "unsigned", 1, "uint8"),
    "u16": Datatype(6, "unsigned", 2, "uint16"),
    "u32": Datatype(7, "unsigned", 4, "uint32"),
    "u64": Datatype(8, "unsigned", 8, "uint64"),
    "f16": Datatype(9, "float", 2, "float16"),
    "bf16": Datatype(10, "float", 2, "bfloat16"),
    "f32": Datatype(11, "float", 4, "float32"),
    "f64": Datatype(12, "float", 8, "float64"),
}


class Collective(enum.IntEnum):
    BARRIER = 1
    ALLREDUCE = 2
    BROADCAST = 3
    REDUCE = 4
    ALLGATHER = 5
    GATHER = 6
    SCATTER = 7
    ALLTOALL = 8
    REDUCE_SCATTER = 9
    SCAN = 10
    EXSCAN = 11
    SEND = 12
    RECEIVE = 13
    SPLIT = 14


class Buffers(NamedTuple):
    layout: str
    input: str
    result: str


BUFFERS = {
    Collective.BARRIER: Buffers("vector", "none", "none"),
    Collective.ALLREDUCE: Buffers("vector", "all", "all"),
    Collective.BROADCAST: Buffers("vector", "root", "all"),
    Collective.REDUCE: Buffers("vector", "all", "root"),
    Collective.ALLGATHER: Buffers("gather", "all", "all"),
    Collective.GATHER: Buffers("gather", "all", "root"),
    Collective.SCATTER: Buffers("scatter", "root", "all"),
    Collective.ALLTOALL: Buffers("exchange", "all", "all"),
    Collective.REDUCE_SCATTER: Buffers("scatter", "all", "all"),
    Collective.SCAN: Buffers("vector", "all", "all"),
    Collective.EXSCAN: Buffers("vector", "all", "all-but-first"),
    Collective.SEND: Buffers("vector", "all", "none"),
    Collective.RECEIVE: Buffers("vector", "none", "all"),
    Collective.SPLIT: Buffers("gather", "all", "all"),
}
