// Real groups and a real rendezvous, on a network that can lose the last message of a shrink.
import { expect, test } from "vitest";
import { Groups } from "../../../core/groups/groups.js";
import { Rendezvous } from "../../../core/groups/rendezvous.js";
import { Placement } from "../../../proto/api.js";
import { OfframpError } from "../../../proto/errors.js";
import { Agent, Enlistment, Tuning } from "../../../proto/internal.js";
import { PROTOCOL_VERSION } from "../../../proto/versions.js";

function makeNodes(count: number, hearsGo: (node: number) => boolean) {
  const nodes: { groups: Groups; rendezvous: Rendezvous }[] = [];
  const at = (agent: Agent | string) => nodes[typeof agent === "string" ? 0 : Number(agent.bootId)];
  for (let node = 0; node < count; node++) {
    const self = Agent.fromPartial({ bootId: `${node}`, node: `node${node}`, protocol: PROTOCOL_VERSION });
    const meet = (agent, enlistment, handler) =>
      new Promise<void>((resolve, reject) => {
        const hear = ({ $case, seating }) => {
          if ($case === "seating") handler.seated(seating).then(() => visit.ready(), reject);
          if ($case === "go" && hearsGo(node)) resolve();
          else if ($case === "go") reject(new OfframpError("UNAVAILABLE", "the rendezvous fell silent"));
        };
        const visit = at(agent).rendezvous.enlist(Enlistment.fromPartial(enlistment), {
          send: ({ body }) => setImmediate(hear, body as any),
          close: (error) => error && reject(error),
        });
      });
    const cluster: any = {
      self: () => self,
      roster: async (agent, id) => at(agent).groups.roster(id),
      meet,
      silenceSeconds: 6,
    };
    const users = new Map();
    const attach = (group: string) => users.get(group).frame({ $case: "attached", attached: {} });
    const link = { send: ({ group, body }) => body.$case === "attach" && setImmediate(attach, group) };
    const own = { agent: () => self, add: (id, _, user) => users.set(id, user), remove() {}, link };
    const groups = new Groups({ own, dpus: () => [] } as any, cluster, Tuning.create(), { warn() {} } as any);
    nodes.push({ groups, rendezvous: new Rendezvous(cluster) });
  }
  return nodes.map(({ groups }) => groups);
}

test("a rank that alone got a shrunk group cannot go on beside the majority that tried again", async () => {
  let partitioned = false;
  const nodes = makeNodes(3, (node) => node === 0 || !partitioned);
  const wait = { timeoutMs: 30_000, signal: new AbortController().signal };
  const terms: any = { user: "user", job: "job", name: "world", timeoutMs: 30_000 };
  const seat = { size: 3, placement: Placement.ANY, rendezvous: "node0" };
  const old = await Promise.all(nodes.map((groups, rank) => groups.join(terms, { ...seat, rank }, wait)));
  const shrink = (members) =>
    Promise.allSettled(nodes.map((groups, rank) => groups.shrink(members[rank], false, wait)));
  const sizes = (outcomes) => outcomes.map(({ value, reason }) => value?.size ?? reason.code);

  partitioned = true;
  const first: any[] = await shrink(old);
  expect(sizes(first)).toEqual([3, "UNAVAILABLE", "UNAVAILABLE"]);
  partitioned = false;
  void old[0].leave();
  expect(sizes(await shrink([first[0].value, old[1], old[2]]))).toEqual(["PEER_LOST", 2, 2]);
});
