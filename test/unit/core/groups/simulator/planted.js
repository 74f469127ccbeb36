// Faults to plant in the shrink, to show that the simulator finds them. Each wraps one method of the built product.
import { Follower } from "../../../../../dist/core/groups/shrink/follower.js";
import { Leader } from "../../../../../dist/core/groups/shrink/leader.js";
import { Shrink } from "../../../../../dist/core/groups/shrink/shrink.js";
import { Voter } from "../../../../../dist/core/groups/shrink/voter.js";

export const PLANTED = {
  "ignore-accepted": {
    // The leader ignores an accepted proposal.
    finding: /^disagreement/,
    in: [Leader, "propose"],
    instead(original) {
      for (const follower of this.followers) follower.vote &&= { ...follower.vote, accepted: undefined };
      original();
    },
  },
  minority: {
    // The quorum check passes a minority.
    finding: /^minority/,
    in: [Leader, "checkQuorum"],
    instead(original) {
      return this.supersededBy && original();
    },
  },
  "broken-stream": {
    // One broken stream counts as a death.
    finding: /^wrongly left out/,
    in: [Follower, "dial"],
    instead(original) {
      original();
      const { closed } = this.stream.handler;
      this.stream.handler.closed = (error) => closed(error, true);
    },
  },
  "early-vote": {
    // A voter does not wait for its engines.
    finding: /^early group/,
    in: [Shrink, "attach"],
    instead(original) {
      void original();
      return Promise.resolve();
    },
  },
  "no-successor": {
    // Nobody takes over from a leader that has gone.
    finding: /^hang/,
    in: [Shrink, "following"],
    instead(original, place) {
      if (place !== undefined) original();
    },
  },
  "forget-decision": {
    // A voter forgets its vote and the decision.
    finding: /^disagreement/,
    in: [Voter, "decide"],
    instead(original) {
      original();
      this.accepted = this.decision = undefined;
    },
  },
};

/** Returns what takes it out again. */
export function plant(name) {
  const [{ prototype }, method] = PLANTED[name].in;
  const original = prototype[method];
  if (!original) throw new Error(`there is no method ${method} to plant a fault in`);
  prototype[method] = function (...args) {
    return PLANTED[name].instead.call(this, () => original.apply(this, args), ...args);
  };
  return () => void (prototype[method] = original);
}
