// Branches: further connections beside a link, their trunk, so that each of an engine's threads has its own.
import type { Branch } from "../../proto/internal.js";
import { MAX_STRIPES } from "../../proto/limits.js";
import { linkOn, type Admissions, type LinkKind } from "./admission.js";
import type { Link } from "./link.js";

/** Where an agent takes data connections. */
export interface Door {
  readonly admissions: Admissions;
  readonly dataPort: number;
}

/** Answers a Branch. `admitted` owns the descriptor, and must have its link greet the dialler. */
export function offerBranch(door: Door, trunk: Link, { stripe, digest }: Branch, admitted: (fd: number) => void): void {
  if (stripe === 0 || stripe >= MAX_STRIPES) throw new RangeError(`a branch for stripe ${stripe}`);
  door.admissions.expect(digest, admitted);
  trunk.send({ group: "", body: { $case: "branchOffer", branchOffer: { stripe, dataPort: door.dataPort } } });
}

/** A host's part, once `trunk` has its handler. Its branches carry only reads and writes of what the trunk grants. */
export function serveBranches(door: Door, trunk: Link): void {
  const handler = trunk.handler!;
  const byStripe = new Map<number, Link>();
  const admit = (stripe: number, fd: number): void => {
    byStripe.get(stripe)?.close("the DPU opened another branch");
    const link = linkOn(trunk.kind as LinkKind, fd, trunk);
    byStripe.set(stripe, link);
    link.handler = { frame: () => link.close("a frame came on a branch"), closed: () => {} };
    if (trunk.closure) link.close(trunk.closure.reason);
    else link.greet();
  };
  trunk.handler = {
    frame: (frame) => {
      if (frame.body?.$case !== "branch") return handler.frame(frame);
      const { branch } = frame.body;
      offerBranch(door, trunk, branch, (fd) => admit(branch.stripe, fd));
    },
    closed: (closure) => handler.closed(closure),
  };
}
