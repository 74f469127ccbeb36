// What the data plane leaves to an engine's TypeScript. The engines' ranks are in this process too.
import { expect, onTestFinished, test, vi } from "vitest";
import { Collectives } from "../../../../core/engine/collectives.js";
import { EngineGroup } from "../../../../core/engine/engine-group.js";
import { Collective } from "../../../../common/api.js";
import { linkPair } from "../links/support.js";
import { engineNamed, memberOf, tableOf } from "./support.js";

test("only the first call of each shape, small or large, reaches an engine's TypeScript", async () => {
  const engines = [engineNamed("a"), engineNamed("b")];
  const links = await linkPair("tcp", engines[0].plane, engines[1].plane);
  onTestFinished(() => links[0].close("the test is over"));
  engines.forEach(({ fabric }, at) => fabric.peer(engines[1 - at].agent).connect(links[at]));
  const table = tableOf(...engines.map(({ agent }) => agent));
  const ranks = engines.map(({ port }, rank) => memberOf(table, rank, port));
  await Promise.all(ranks.map(({ attach }) => attach()));

  const entered: string[] = [];
  onTestFinished(() => void vi.restoreAllMocks());
  for (const prototype of [Collectives.prototype, EngineGroup.prototype] as any[]) {
    for (const name of Object.getOwnPropertyNames(prototype).filter((name) => name !== "constructor")) {
      const method = prototype[name];
      vi.spyOn(prototype, name).mockImplementation(function (this: unknown, ...given) {
        entered.push(name);
        return method.apply(this, given);
      });
    }
  }
  for (let call = 0; call < 10; call++) {
    for (const { data } of ranks) data.fill(call);
    const outcomes = await Promise.all(ranks.map((rank) => rank.call(Collective.ALLREDUCE, call % 2 === 0)));
    expect(outcomes.map(({ error }) => error)).toEqual([undefined, undefined]);
    expect(ranks[0].data.at(-1)).toBe(call % 2 === 0 ? call : 2 * call);
    expect(entered.splice(0)).toEqual(call < 2 ? ["programNeeded", "programNeeded"] : []);
  }
});
