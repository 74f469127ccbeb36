// Only compiled, never run.
import { OfframpError, connect, type ErrorCode, type Group, type Member, type Plan, type Side } from "offramp";

await using client = await connect({ socket: "/run/offramp/agent.sock" });
await using group = await client.joinGroup({ name: "train", rank: 0, size: 2, placement: "any" });
const grads: Float32Array = await client.allocate(Float32Array, 4_000_000);
const steps: BigInt64Array = await client.allocate(BigInt64Array, 1);
const signal = AbortSignal.timeout(1000);

export const side: Side = (await group.allreduce(grads, { op: "sum", timeoutMs: 30_000, signal })).executedOn;
export const sender: number = (await group.receive(steps, { tag: 1 })).from;
export const plan: Plan = await group.plan("gather", grads.subarray(2), { root: 1, counts: [1, 2n] });
export const half: Group = await group.split(group.rank % 2);
export const members: readonly Member[] = group.members;
export const codeOf = (error: unknown): ErrorCode | undefined =>
  error instanceof OfframpError ? error.code : undefined;

// @ts-expect-error: no such op
await group.allreduce(grads, { op: "add" });
// @ts-expect-error: a broadcast has no op
await group.plan("broadcast", grads, { op: "sum" });
// @ts-expect-error: not a typed array
await group.allreduce([1, 2]);
// @ts-expect-error: with no color there may be no group
export const maybe: Group = await group.split(undefined);
// @ts-expect-error: no such code
export const code: ErrorCode = "UNSPECIFIED";
