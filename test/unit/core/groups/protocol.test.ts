import fc from "fast-check";
import { expect, test } from "vitest";
import { negotiate } from "../../../../core/groups/protocol.js";
import { Agent } from "../../../../common/agents/internal.js";

test("agents settle on the newest version that all speak, or are told that there is none", () => {
  const spans = fc.array(fc.tuple(fc.integer({ min: 1, max: 4 }), fc.nat(3)), { minLength: 1, maxLength: 4 });
  const property = fc.property(spans, (list) => {
    const agents = list.map(([oldestProtocol, more]) =>
      Agent.create({ oldestProtocol, protocol: oldestProtocol + more }),
    );
    const newest = [7, 6, 5, 4, 3, 2, 1].find((version) =>
      agents.every(({ oldestProtocol, protocol }) => oldestProtocol <= version && version <= protocol),
    );
    if (newest) expect(negotiate(agents)).toBe(newest);
    else expect(() => negotiate(agents)).toThrow(/speaks protocol.*upgrade/);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
