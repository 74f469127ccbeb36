import { readFileSync } from "node:fs";
import { Metadata, status, type ServiceError } from "@grpc/grpc-js";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ErrorCode } from "../../../common/api.js";
import { OfframpError, fromFailure, nameRanks, toFailure } from "../../../common/errors.js";
import { fromStatus, toStatus } from "../../../common/grpc/grpc.js";

const CODES = Object.keys(ErrorCode).filter(
  (key) => /^[A-Z]/.test(key) && key !== "UNSPECIFIED",
) as OfframpError["code"][];

test.each(CODES)("%s crosses gRPC whole, and is documented with its status", (code) => {
  const sent = toStatus(new OfframpError(code, "naïve\ntext", { ranks: [10, 9, 10] }));
  expect(fromStatus(sent as ServiceError, "the agent")).toMatchObject({ code, message: "naïve\ntext", ranks: [9, 10] });
  const manual = readFileSync(new URL("../../../docs/users/errors.md", import.meta.url), "utf8");
  expect(manual).toMatch(new RegExp(`^\\| \`${code}\` .*\\| \`${status[sent.code]}\` +\\|$`, "m"));
});

test("a status that is not ours means that the peer could not be reached", () => {
  const error = { code: status.DEADLINE_EXCEEDED, details: "", metadata: new Metadata() } as ServiceError;
  expect(fromStatus(error, "the agent")).toMatchObject({
    code: "UNAVAILABLE",
    message: "cannot reach the agent: no answer in time",
  });
});

test("a stray exception, and a code from a newer agent, are INTERNAL", () => {
  expect(fromFailure(toFailure(new TypeError("oops")))).toMatchObject({ code: "INTERNAL", message: "oops" });
  expect(fromFailure({ code: 99, message: "new", ranks: [2] })).toMatchObject({ code: "INTERNAL", ranks: [2] });
});

test("a list of ranks reads back as the same ranks", () => {
  const expand = (run: string) => {
    const [first, last = first] = run.split("-").map(Number);
    return Array.from({ length: last - first + 1 }, (_, index) => first + index);
  };
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(20), { minLength: 1, maxLength: 16 }), (ranks) => {
      expect(
        nameRanks(ranks)
          .replace(/^ranks? /, "")
          .split(", ")
          .flatMap(expand),
      ).toEqual(ranks.toSorted((a, b) => a - b));
    }),
    { seed: 1 },
  );
  expect(nameRanks([7, 1, 4, 5, 6])).toBe("ranks 1, 4-7");
  expect(nameRanks(Array.from({ length: 100 }, (_, index) => 2 * index))).toMatch(/ 30, \.\.\. \(100 in all\)$/);
});
